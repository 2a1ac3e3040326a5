"""GLSL 3.30 programs."""

VERTEX = """
#version 330
uniform mat4 view, projection;
uniform vec3 plain_color;
uniform bool has_colors, has_widths;
uniform float point_pixels, pixels_per_unit, depth_bias;
in vec3 position, normal, color;
in float width;
out vec3 eye_position, eye_normal, base_color;

void main() {
    eye_position = (view * vec4(position, 1.0)).xyz;
    eye_normal = mat3(view) * normal;
    base_color = has_colors ? color : plain_color;
    // Sliding towards the eye changes only the depth, which keeps lines in front of their own surface.
    gl_Position = projection * vec4(eye_position * (1.0 - depth_bias), 1.0);
    gl_PointSize = has_widths ? clamp(width * pixels_per_unit / -eye_position.z, 1.0, 128.0) : point_pixels;
}
"""

SMOOTH, FLAT, SPHERES, UNLIT, FADING = range(5)

FRAGMENT = f"""
#version 330
uniform int style;
uniform float opacity, fade_radius;
uniform vec3 fade_centre;
in vec3 eye_position, eye_normal, base_color;
out vec4 fragment;

void main() {{
    vec3 normal = cross(normalize(dFdx(eye_position)), normalize(dFdy(eye_position)));
    if (style == {UNLIT} || style == {FADING}) {{
        float away = style == {FADING} ? distance(eye_position, fade_centre) / fade_radius : 0.0;
        fragment = vec4(base_color, opacity * (1.0 - smoothstep(0.2, 1.0, away)));
        return;
    }}
    if (style == {SPHERES}) {{
        vec2 disc = vec2(2.0, -2.0) * (gl_PointCoord - 0.5);
        if (dot(disc, disc) > 1.0) discard;
        normal = vec3(disc, sqrt(1.0 - dot(disc, disc)));
    }} else if (style == {SMOOTH} && dot(eye_normal, eye_normal) > 0.0) {{
        normal = faceforward(eye_normal, -normal, eye_normal);
    }}
    normal = normalize(normal);
    vec3 key = normalize(vec3(-0.45, 0.65, 0.6));
    float light = 0.24 + 0.58 * max(dot(normal, key), 0.0) + 0.26 * max(normal.z, 0.0);
    float shine = 0.14 * pow(max(dot(normal, normalize(key + vec3(0.0, 0.0, 1.0))), 0.0), 40.0);
    fragment = vec4(base_color * light + shine, 1.0);
}}
"""
