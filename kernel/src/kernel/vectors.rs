//! Runs a CPU body with the widest vectors that this processor has.
//!
//! Rust never fuses or reorders floating-point operations, so every version gives the same results.

/// Runs one of three copies of a body. Each is a closure of its own, so that it and all that it calls are inlined
/// into the one function that has its instructions.
#[inline(always)]
pub fn with_widest_vectors<R>(
    baseline: impl FnOnce() -> R,
    _avx2: impl FnOnce() -> R,
    _avx512: impl FnOnce() -> R,
) -> R {
    #[cfg(target_arch = "x86_64")]
    {
        macro_rules! level {
            ($body:ident: $($feature:tt),*) => {{
                $(#[target_feature(enable = $feature)])*
                fn run<R>(body: impl FnOnce() -> R) -> R {
                    body()
                }
                if $(std::arch::is_x86_feature_detected!($feature))&&* {
                    // SAFETY: the processor has just been seen to have every feature.
                    return unsafe { run($body) };
                }
            }};
        }
        level!(_avx512: "avx512f", "avx512bw", "avx512dq", "avx512vl", "fma", "bmi1", "bmi2", "lzcnt", "popcnt");
        level!(_avx2: "avx2", "fma", "bmi1", "bmi2", "lzcnt", "popcnt");
    }
    baseline()
}
