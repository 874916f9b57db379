//! Functions in Rust that OpenCL C can call.

use crate::lower::lower_function;
use crate::lower::tree::Fact;
use crate::lower::types::Type;
use crate::print::opencl_functions;

/// A function that is marked with [`kernel`](macro@crate::kernel), as [`rust_function!`](crate::opencl::rust_function)
/// gives it to [`Source::function`](super::Source::function).
#[derive(Clone, Copy, Debug)]
pub struct RustFunction {
    definition: fn() -> Fact,
    parameters: &'static [fn() -> Type],
}

impl RustFunction {
    #[doc(hidden)]
    pub const fn __new(definition: fn() -> Fact, parameters: &'static [fn() -> Type]) -> Self {
        Self { definition, parameters }
    }
}

/// Makes a [`RustFunction`](crate::opencl::RustFunction) of a marked function, which is named with its type:
/// `rust_function!(smoothstep: fn(f32, f32) -> f32)`.
#[macro_export]
macro_rules! rust_function {
    ($($path:ident)::+: fn($($parameter:ty),*) -> $result:ty) => {
        $crate::opencl::RustFunction::__new(
            || {
                let slot = $crate::kernel::__private::Slot::NEW;
                let _: fn($($parameter),*) -> $result = $($path)::+::__cerium_link(slot, $($path)::+);
                slot.function::<0>()
            },
            &[$($crate::kernel::__private::type_of::<$parameter>),*],
        )
    };
}

/// The definitions of the functions, under these names.
pub(super) fn print(functions: &[(&'static str, RustFunction)]) -> Result<String, String> {
    let lower = |&(name, RustFunction { definition, parameters }): &(&str, RustFunction)| {
        let Fact::Function(describe) = definition() else { unreachable!("only a marked function links") };
        let parameters = Vec::from_iter(parameters.iter().map(|ty| ty()));
        lower_function(name, describe, &parameters).map_err(|why| format!("function `{name}`: {why}"))
    };
    opencl_functions(&functions.iter().map(lower).collect::<Result<Vec<_>, _>>()?)
}
