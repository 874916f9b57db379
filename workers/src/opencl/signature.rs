//! Compares a kernel's parameters with what Rust passes to them.

use std::any::{TypeId, type_name};
use std::fmt;
use std::sync::OnceLock;

use half::f16;
use num_complex::Complex;
use opencl3::kernel as cl;

use super::driver::{Code, KernelHandle, text};

/// OpenCL C's scalar types, with their sizes.
const SCALARS: [(&str, usize); 11] = [
    ("char", 1),
    ("uchar", 1),
    ("short", 2),
    ("ushort", 2),
    ("int", 4),
    ("uint", 4),
    ("long", 8),
    ("ulong", 8),
    ("half", 2),
    ("float", 4),
    ("double", 8),
];

/// A scalar or vector type that OpenCL C has built in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Builtin {
    scalar: &'static str,
    lanes: usize,
}

impl Builtin {
    /// The type and its size; `None` for a struct or a typedef.
    fn parse(name: &str) -> Option<(Self, usize)> {
        let name = name.replace("unsigned ", "u");
        let (base, digits) = name.split_at(name.trim_end_matches(|c: char| c.is_ascii_digit()).len());
        let &(scalar, size) = SCALARS.iter().find(|(scalar, _)| *scalar == base)?;
        let lanes = if digits.is_empty() {
            1
        } else {
            digits.parse().ok().filter(|n| [2, 3, 4, 8, 16].contains(n))?
        };
        Some((Self { scalar, lanes }, size * usize::next_power_of_two(lanes)))
    }
}

impl fmt::Display for Builtin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.lanes == 1 { f.write_str(self.scalar) } else { write!(f, "{}{}", self.scalar, self.lanes) }
    }
}

/// A Rust type that is passed, or pointed to.
#[derive(Clone, Copy)]
pub(super) struct Type {
    pub(super) id: TypeId,
    pub(super) name: &'static str,
    pub(super) size: usize,
}

impl PartialEq for Type {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

impl Type {
    pub(super) fn of<T: 'static>() -> Self {
        Self { id: TypeId::of::<T>(), name: type_name::<T>(), size: size_of::<T>() }
    }

    /// The same thing in OpenCL C, if it is a number, a complex number or an array that could be a vector.
    fn counterpart(&self) -> Option<Builtin> {
        fn is<T: 'static>(id: TypeId) -> bool {
            let one = [TypeId::of::<T>(), TypeId::of::<[T; 1]>(), TypeId::of::<Complex<T>>()];
            let short = [TypeId::of::<[T; 2]>(), TypeId::of::<[T; 3]>(), TypeId::of::<[T; 4]>()];
            one.contains(&id)
                || short.contains(&id)
                || [TypeId::of::<[T; 8]>(), TypeId::of::<[T; 16]>()].contains(&id)
        }
        macro_rules! find {
            ($($rust:ty => $scalar:expr),*) => {$(
                if is::<$rust>(self.id) {
                    return Some(Builtin { scalar: $scalar, lanes: self.size / size_of::<$rust>() });
                }
            )*};
        }
        find!(u64 => "ulong", f32 => "float", u32 => "uint", f64 => "double", i32 => "int", i64 => "long",
            u8 => "uchar", i8 => "char", u16 => "ushort", i16 => "short", f16 => "half",
            usize => if usize::BITS == 64 { "ulong" } else { "uint" },
            isize => if isize::BITS == 64 { "long" } else { "int" });
        None
    }

    /// If a parameter of a built-in type cannot stand for this one, says what could.
    fn differs(&self, (declared, size): (Builtin, usize), is_pointer: bool) -> Option<String> {
        let Some(own) = self.counterpart() else {
            return (size != self.size).then(|| format!("a type of {} bytes", self.size));
        };
        // A vector of three is as large as one of four, and vectors of halves need fp16.
        let by_lane = is_pointer && (own.lanes == 3 || own.scalar == "half");
        if (declared == own && size == self.size) || (by_lane && declared == Builtin { lanes: 1, ..own }) {
            return None;
        }
        Some(match own.lanes {
            3 => format!("a struct of three `{}`", own.scalar),
            _ => format!("`{own}`"),
        })
    }
}

/// What is passed to one parameter.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Passed {
    Value(Type),
    /// A pointer to global memory. A table's type is not known.
    Pointer {
        element: Option<Type>,
        read_only: bool,
    },
    Local,
}

/// One parameter, as the kernel declares it.
struct Declared {
    name: String,
    type_name: String,
    space: u32,
    is_const: bool,
    builtin: Option<(Builtin, usize)>,
    /// The first thing that was found to match, so that a launch like the first costs one comparison.
    accepted: OnceLock<Passed>,
}

impl Declared {
    fn new(name: String, type_name: String, space: u32, is_const: bool) -> Self {
        let builtin = Builtin::parse(type_name.trim_end_matches(['*', ' ']));
        Self { name, type_name, space, is_const, builtin, accepted: OnceLock::new() }
    }

    fn query(kernel: &KernelHandle, index: u32) -> Result<Self, Code> {
        let string = |what| cl::get_kernel_arg_data(kernel.raw(), index, what).map(|bytes| text(&bytes));
        let space = cl::get_kernel_arg_info(kernel.raw(), index, cl::CL_KERNEL_ARG_ADDRESS_QUALIFIER)?;
        let qualifiers = cl::get_kernel_arg_info(kernel.raw(), index, cl::CL_KERNEL_ARG_TYPE_QUALIFIER)?;
        let is_const = u64::from(qualifiers) & u64::from(cl::CL_KERNEL_ARG_TYPE_CONST) != 0;
        Ok(Self::new(
            string(cl::CL_KERNEL_ARG_NAME)?,
            string(cl::CL_KERNEL_ARG_TYPE_NAME)?,
            space.into(),
            is_const,
        ))
    }

    /// What the parameter must be instead, if it cannot take what is passed.
    fn mismatch(&self, passed: Passed) -> Option<String> {
        let is_global = self.space == cl::CL_KERNEL_ARG_ADDRESS_GLOBAL;
        let is_constant = self.space == cl::CL_KERNEL_ARG_ADDRESS_CONSTANT;
        match passed {
            Passed::Local => {
                (self.space != cl::CL_KERNEL_ARG_ADDRESS_LOCAL).then(|| "a `local` pointer".into())
            }
            Passed::Value(value) if self.space != cl::CL_KERNEL_ARG_ADDRESS_PRIVATE => {
                Some(format!("a value (`{}` in Rust), not a pointer", value.name))
            }
            Passed::Value(value) => {
                Some(format!("{} (`{}` in Rust)", value.differs(self.builtin?, false)?, value.name))
            }
            Passed::Pointer { read_only, .. } if !(is_global || read_only && is_constant) => {
                Some("a `global` pointer, as SLICE and TILE declare".into())
            }
            Passed::Pointer { read_only: true, .. } if is_global && !self.is_const => {
                Some("a pointer to `const`, since it is read-only".into())
            }
            Passed::Pointer { element, .. } => {
                let element = element?;
                Some(format!(
                    "a pointer to {} (`{}` in Rust)",
                    element.differs(self.builtin?, true)?,
                    element.name
                ))
            }
        }
    }
}

/// A kernel's parameters. Each is `None` if the driver does not describe it.
pub(super) struct Signature(Vec<Option<Declared>>);

impl Signature {
    pub(super) fn query(kernel: &KernelHandle) -> Result<Self, Code> {
        let count = u32::from(cl::get_kernel_info(kernel.raw(), cl::CL_KERNEL_NUM_ARGS)?);
        Ok(Self((0..count).map(|index| Declared::query(kernel, index).ok()).collect()))
    }

    /// One line of text, for the cache: a program made from a binary need not know its parameters.
    pub(super) fn encode(&self) -> String {
        let encode = |d: &Declared| format!("{}:{}:{}:{}", d.space, d.is_const, d.name, d.type_name);
        self.0.iter().map(|declared| declared.as_ref().map(encode).unwrap_or_default() + "\t").collect()
    }

    pub(super) fn decode(line: &str) -> Self {
        let decode = |field: &str| {
            let mut parts = field.splitn(4, ':');
            let (space, is_const) = (parts.next()?.parse().ok()?, parts.next()?.parse().ok()?);
            Some(Declared::new(parts.next()?.into(), parts.next()?.into(), space, is_const))
        };
        Self(line.split_terminator('\t').map(decode).collect())
    }

    /// Names a parameter in a message.
    pub(super) fn locate(&self, kernel: &str, index: usize) -> String {
        match &self.0[index] {
            Some(declared) => {
                format!("parameter `{} {}` of kernel `{kernel}`", declared.type_name, declared.name)
            }
            None => format!("parameter {} of kernel `{kernel}`", index + 1),
        }
    }

    /// Checks what is passed to the parameter at `index`, on behalf of the argument called `origin`.
    #[inline]
    pub(super) fn check(
        &self,
        kernel: &str,
        index: usize,
        passed: Passed,
        origin: &str,
    ) -> Result<(), String> {
        match self.0.get(index) {
            Some(Some(declared)) if declared.accepted.get() == Some(&passed) => Ok(()),
            _ => self.compare(kernel, index, passed, origin),
        }
    }

    #[cold]
    fn compare(&self, kernel: &str, index: usize, passed: Passed, origin: &str) -> Result<(), String> {
        let Some(declared) = self.0.get(index) else {
            return Err(format!(
                "kernel `{kernel}` has {} parameters, and none is left for `{origin}` (a SLICE takes 3, a TILE 7)",
                self.0.len()
            ));
        };
        let Some(declared) = declared else { return Ok(()) };
        if let Some(wanted) = declared.mismatch(passed) {
            return Err(format!(
                "{} receives `{origin}`, so it must be {wanted}",
                self.locate(kernel, index)
            ));
        }
        let _ = declared.accepted.set(passed);
        Ok(())
    }

    /// Checks that `count` values leave no parameter without one.
    pub(super) fn check_count(&self, kernel: &str, count: usize) -> Result<(), String> {
        if count < self.0.len() {
            let (parameter, all) = (self.locate(kernel, count), self.0.len());
            return Err(format!(
                "{parameter} receives nothing: it has {all} parameters, and {count} are passed"
            ));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn accepts<T: 'static>(pointee: &str) -> bool {
        let declared =
            Declared::new("x".into(), format!("{pointee}*"), cl::CL_KERNEL_ARG_ADDRESS_GLOBAL, false);
        declared.mismatch(Passed::Pointer { element: Some(Type::of::<T>()), read_only: false }).is_none()
    }

    #[test]
    fn elements_match_by_type_and_size() {
        assert!(accepts::<u32>("uint") && accepts::<u32>("unsigned int") && !accepts::<u32>("int"));
        assert!(
            accepts::<Complex<f32>>("float2")
                && !accepts::<Complex<f32>>("float")
                && !accepts::<f64>("float2")
        );
        assert!(
            accepts::<[f32; 3]>("float") && !accepts::<[f32; 3]>("float3") && accepts::<[f32; 3]>("point")
        );
        assert!(accepts::<[f16; 4]>("half") && accepts::<[f16; 4]>("half4") && !accepts::<f16>("float"));
        assert!(accepts::<[[u8; 2]; 2]>("uint") && !accepts::<[[u8; 2]; 2]>("ulong"));
        assert!(accepts::<f64>("float64"), "a typedef, not a vector of 64");
    }
}
