//! Compares a kernel's parameters with what Rust passes to them.

use std::sync::OnceLock;

use super::types::{Builtin, RustType};

/// What is passed to one parameter.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Passed {
    Value(RustType),
    /// A pointer to global memory. A table's type is not known.
    Pointer {
        element: Option<RustType>,
        read_only: bool,
    },
    Local,
}

/// Where a kernel's parameter points.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AddressSpace {
    /// To the device's memory.
    Global,
    /// To the device's memory, for reading only.
    Constant,
    /// To memory that a work-group shares.
    Local,
    /// Nowhere: it is a value.
    Private,
}

impl AddressSpace {
    /// In the order of their discriminants.
    const ALL: [Self; 4] = [Self::Global, Self::Constant, Self::Local, Self::Private];
}

/// One parameter, as the kernel declares it.
#[derive(Debug)]
pub struct KernelParameter {
    name: String,
    type_name: String,
    space: AddressSpace,
    is_const: bool,
    builtin: Option<(Builtin, usize)>,
    /// The first thing that was found to match, so that a launch like the first costs one comparison.
    accepted: OnceLock<Passed>,
}

impl KernelParameter {
    /// A parameter whose type has this name in OpenCL C, such as `float4*`.
    pub fn new(name: String, type_name: String, space: AddressSpace, is_const: bool) -> Self {
        let builtin = Builtin::parse(type_name.trim_end_matches(['*', ' ']));
        Self { name, type_name, space, is_const, builtin, accepted: OnceLock::new() }
    }

    fn encode(&self) -> String {
        format!("{}:{}:{}:{}", self.space as usize, self.is_const, self.name, self.type_name)
    }

    fn decode(field: &str) -> Option<Self> {
        let mut parts = field.splitn(4, ':');
        let space = *AddressSpace::ALL.get(parts.next()?.parse::<usize>().ok()?)?;
        let is_const = parts.next()?.parse().ok()?;
        Some(Self::new(parts.next()?.into(), parts.next()?.into(), space, is_const))
    }

    /// What the parameter must be instead, if it cannot take what is passed.
    fn mismatch(&self, passed: Passed) -> Option<String> {
        let is_global = self.space == AddressSpace::Global;
        let is_constant = self.space == AddressSpace::Constant;
        match passed {
            Passed::Local => (self.space != AddressSpace::Local).then(|| "a `local` pointer".into()),
            Passed::Value(value) if self.space != AddressSpace::Private => {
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
#[derive(Debug)]
pub struct Signature(pub Vec<Option<KernelParameter>>);

impl Signature {
    /// One line of text, to keep beside a binary: a program made from one need not know its parameters.
    pub fn encode(&self) -> String {
        let mut line = String::new();
        for parameter in &self.0 {
            line.extend(parameter.as_ref().map(KernelParameter::encode));
            line.push('\t');
        }
        line
    }

    /// Reads what [`encode`](Self::encode) wrote.
    pub fn decode(line: &str) -> Self {
        Self(line.split_terminator('\t').map(KernelParameter::decode).collect())
    }

    /// Names a parameter in a message.
    pub fn locate(&self, kernel: &str, index: usize) -> String {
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

#[cfg(all(test, feature = "half", feature = "complex"))]
mod tests {
    use half::f16;
    use num_complex::Complex;

    use super::*;

    fn accepts<T: 'static>(pointee: &str) -> bool {
        let declared = KernelParameter::new("x".into(), format!("{pointee}*"), AddressSpace::Global, false);
        declared.mismatch(Passed::Pointer { element: Some(RustType::of::<T>()), read_only: false }).is_none()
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
