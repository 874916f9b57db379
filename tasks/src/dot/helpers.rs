//! The short dot products as kernel helpers.
//!
//! The helpers add from left to right and never fuse operations, so they round as [`rows`](super::rows) does on the
//! CPU.

use crate::api::opencl::{Helper, register_helper};

/// One helper from the signature and the result of each of its functions.
macro_rules! helper {
    ($name:expr, $([$($signature:expr),+] => $result:literal),+ $(,)?) => {
        Helper::new(
            $name,
            concat!($($($signature,)+ ";\n"),+),
            concat!($($($signature,)+ " {\n#pragma OPENCL FP_CONTRACT OFF\n    return ", $result, ";\n}\n"),+),
        )
    };
}

macro_rules! vector_helper {
    ($suffix:literal, $type:literal) => {
        helper!(
            concat!("dot_", $suffix),
            [$type, " dot1_", $suffix, "(", $type, " a, ", $type, " b)"] => "a * b",
            [$type, " dot2_", $suffix, "(", $type, "2 a, ", $type, "2 b)"] => "a.x * b.x + a.y * b.y",
            [$type, " dot3_", $suffix, "(", $type, "3 a, ", $type, "3 b)"] => "a.x * b.x + a.y * b.y + a.z * b.z",
            [$type, " dot4_", $suffix, "(", $type, "4 a, ", $type, "4 b)"] =>
                "a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w",
        )
    };
}

/// `dot_f16`: `float dot1_f16(global const half *a, global const half *b)` to `dot4_f16`.
///
/// These helpers load 1 to 4 values and compute in `float`, so they work on devices without `fp16`.
pub static F16: Helper = helper!(
    "dot_f16",
    ["float dot1_f16(global const half *a, global const half *b)"] => "dot1_f32(vload_half(0, a), vload_half(0, b))",
    ["float dot2_f16(global const half *a, global const half *b)"] => "dot2_f32(vload_half2(0, a), vload_half2(0, b))",
    ["float dot3_f16(global const half *a, global const half *b)"] => "dot3_f32(vload_half3(0, a), vload_half3(0, b))",
    ["float dot4_f16(global const half *a, global const half *b)"] => "dot4_f32(vload_half4(0, a), vload_half4(0, b))",
)
.uses(&[&F32]);

/// `dot_f32`: `float dot1_f32(float a, float b)` to `float dot4_f32(float4 a, float4 b)`.
pub static F32: Helper = vector_helper!("f32", "float");

/// `dot_f64`: `double dot1_f64(double a, double b)` to `double dot4_f64(double4 a, double4 b)`, where the
/// device has `fp64`.
pub static F64: Helper = vector_helper!("f64", "double").fp64();

register_helper!(F16, F32, F64);
