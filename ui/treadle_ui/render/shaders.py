"""GLSL 3.30 programs."""

VERTEX = """
#version 330
uniform mat4 view, projection;
uniform vec3 plain_color;
uniform bool has_colors, has_widths, is_copied;
uniform float point_pixels, pixels_per_unit, depth_bias;
in vec3 position, normal, color;
in float width;
in mat4 placement;  // By rows.
in vec4 copy_color;
out vec3 eye_position, eye_normal, base_color;
out float radius;

void main() {
    vec3 place = position, facing = normal;
    radius = has_widths ? max(width, 0.0) / 2.0 : 0.0;
    base_color = has_colors ? color : plain_color;
    if (is_copied) {
        mat3 axes = transpose(mat3(placement));
        vec3 across = mat3(cross(axes[1], axes[2]), cross(axes[2], axes[0]), cross(axes[0], axes[1])) * normal;
        place = (vec4(position, 1.0) * placement).xyz;
        facing = across * (length(normal) / max(length(across), 1.0e-30));
        radius *= pow(abs(determinant(axes)), 1.0 / 3.0);
        base_color = mix(base_color, copy_color.rgb, copy_color.a);
    }
    eye_position = (view * vec4(place, 1.0)).xyz;
    eye_normal = mat3(view) * facing;
    // Sliding towards the eye changes only the depth, which keeps lines in front of their own surface.
    gl_Position = projection * vec4(eye_position * (1.0 - depth_bias), 1.0);
    gl_PointSize = has_widths ? clamp(2.0 * radius * pixels_per_unit / -eye_position.z, 1.5, 2048.0) : point_pixels;
}
"""

SMOOTH, STORED, FLAT, UNLIT, FADING = range(5)

_LIGHTING = """
vec4 lit(vec3 color, vec3 normal) {
    vec3 key = normalize(vec3(-0.45, 0.65, 0.6));
    float light = 0.24 + 0.58 * max(dot(normal, key), 0.0) + 0.26 * max(normal.z, 0.0);
    float shine = 0.14 * pow(max(dot(normal, normalize(key + vec3(0.0, 0.0, 1.0))), 0.0), 40.0);
    return vec4(color * light + shine, 1.0);
}
"""

FRAGMENT = f"""
#version 330
uniform int style;
uniform float opacity, fade_radius;
uniform vec3 fade_centre;
in vec3 eye_position, eye_normal, base_color;
out vec4 fragment;
{_LIGHTING}
void main() {{
    vec3 normal = cross(normalize(dFdx(eye_position)), normalize(dFdy(eye_position)));
    if (style == {UNLIT} || style == {FADING}) {{
        float away = style == {FADING} ? distance(eye_position, fade_centre) / fade_radius : 0.0;
        fragment = vec4(base_color, opacity * (1.0 - smoothstep(0.2, 1.0, away)));
        return;
    }}
    if (style != {FLAT} && dot(eye_normal, eye_normal) > 0.0) {{
        float own = style == {SMOOTH} ? max(1.0 - length(eye_normal), 0.0) : 0.0;
        normal = faceforward(eye_normal, -normal, eye_normal) + own * normalize(normal);
    }}
    fragment = lit(base_color, normalize(normal));
}}
"""

# Each point is a disc with a sphere's normals and depth, so that particles cut into each other and into meshes.
BALLS = f"""
#version 330
uniform mat4 projection;
uniform float depth_bias;
in vec3 eye_position, base_color;
in float radius;
out vec4 fragment;
{_LIGHTING}
void main() {{
    vec2 disc = vec2(2.0, -2.0) * (gl_PointCoord - 0.5);
    if (dot(disc, disc) > 1.0) discard;
    vec3 normal = vec3(disc, sqrt(1.0 - dot(disc, disc)));
    vec4 clip = projection * vec4(eye_position * (1.0 - depth_bias) + radius * normal, 1.0);
    gl_FragDepth = 0.5 + 0.5 * clip.z / clip.w;
    fragment = lit(base_color, normal);
}}
"""

WHOLE_SCREEN = """
#version 330
in vec2 corner;
void main() { gl_Position = vec4(corner, 0.0, 1.0); }
"""

# A heap of particles has no shape to the eye until its hollows are dark. A hollow is where both of two opposite
# neighbours, taken together, are nearer than the pixel between them: a slope has none.
HOLLOWS = """
#version 330
uniform sampler2D depths;
uniform mat4 projection;
uniform float pixels_per_unit;
out vec4 fragment;
const int PAIRS = 16;

float distance_at(vec2 pixel) {
    float depth = texture(depths, pixel / vec2(textureSize(depths, 0))).r;
    return projection[3][2] / (2.0 * depth - 1.0 + projection[2][2]);
}

void main() {
    if (texelFetch(depths, ivec2(gl_FragCoord.xy), 0).r == 1.0) discard;
    float here = distance_at(gl_FragCoord.xy), hidden = 0.0;
    float turn = 0.3927 * float((int(gl_FragCoord.x) & 3) * 4 + (int(gl_FragCoord.y) & 3));
    for (int i = 0; i < PAIRS; i++) {
        float share = (float(i) + 1.0) / float(PAIRS), angle = turn + 2.39996 * float(i);
        float pixels = 1.0 + 0.018 * pixels_per_unit * share * share, reach = pixels * here / pixels_per_unit;
        vec2 offset = pixels * vec2(cos(angle), sin(angle));
        vec2 rise = (here - vec2(distance_at(gl_FragCoord.xy + offset), distance_at(gl_FragCoord.xy - offset))) / reach;
        vec2 sines = rise * inversesqrt(1.0 + rise * rise) * (1.0 - smoothstep(2.0, 5.0, rise));
        hidden += max(sines.x + sines.y, 0.0);
    }
    fragment = vec4(0.0, 0.0, 0.0, min(1.1 * hidden / float(PAIRS), 0.7));
}
"""
