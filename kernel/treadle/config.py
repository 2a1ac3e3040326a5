"""Settings that Warp programs read and assign. Assigning one changes nothing: see docs/coming-from-warp.md."""

cache_kernels = True
enable_backward = True
kernel_cache_dir: str | None = None
max_unroll = 16
mode = "release"
print_launches = False
quiet = True
verbose = False
verbose_warnings = False
verify_autograd_array_access = False
verify_cuda = False
verify_fp = False
