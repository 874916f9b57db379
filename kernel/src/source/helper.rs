//! The library of functions that kernels share.

use std::collections::HashSet;

/// A function for kernels, put before each [`Source`](super::Source) that names it or a helper that uses it.
///
/// However often it is named, it is declared once and defined once. All declarations come before all
/// definitions, each after those that it uses, in an order that does not depend on the order of naming.
#[derive(Clone, Copy)]
pub struct Helper {
    pub(super) name: &'static str,
    pub(super) declaration: &'static str,
    pub(super) definition: &'static str,
    uses: &'static [&'static Helper],
    pub(super) fp64: bool,
    pub(super) fp16: bool,
}

impl Helper {
    /// A helper from its prototype and its code, in OpenCL C. Either may hold several items, or none.
    pub const fn new(name: &'static str, declaration: &'static str, definition: &'static str) -> Self {
        Self { name, declaration, definition, uses: &[], fp64: false, fp16: false }
    }

    /// Names the helpers that this one calls.
    #[must_use]
    pub const fn uses(mut self, helpers: &'static [&'static Helper]) -> Self {
        self.uses = helpers;
        self
    }

    /// Leaves the helper out on a device that cannot compute with `double`.
    #[must_use]
    pub const fn fp64(mut self) -> Self {
        self.fp64 = true;
        self
    }

    /// Leaves the helper out on a device that cannot compute with `half`.
    #[must_use]
    pub const fn fp16(mut self) -> Self {
        self.fp16 = true;
        self
    }

    /// The name by which a kernel asks for it.
    pub const fn name(&self) -> &'static str {
        self.name
    }

    /// A `const` has no one address, so helpers are told apart by their text.
    fn identity(&self) -> [&'static str; 3] {
        [self.name, self.declaration, self.definition]
    }
}

impl std::fmt::Debug for Helper {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Helper").field(&self.name).finish()
    }
}

/// A helper that kernels can ask for by name.
#[derive(Debug)]
pub struct RegisteredHelper(pub &'static Helper);

inventory::collect!(RegisteredHelper);

/// Registers `static` [`Helper`](crate::opencl::Helper)s, from any crate, so that a kernel can ask for one with
/// the line `#pragma cerium use name`.
#[macro_export]
macro_rules! register_helper {
    ($($helper:expr),+ $(,)?) => {$(
        $crate::__private::inventory::submit! { $crate::__private::RegisteredHelper(&$helper) }
    )+};
}

/// The registered helpers of this name: one, unless it is ambiguous.
pub(super) fn registered(name: &str) -> Result<Vec<&'static Helper>, String> {
    let all = || inventory::iter::<RegisteredHelper>.into_iter().map(|registered| registered.0);
    let found: Vec<_> = all().filter(|helper| helper.name == name).collect();
    if found.is_empty() {
        let mut names: Vec<_> = all().map(Helper::name).collect();
        names.sort_unstable();
        return Err(format!("no helper called `{name}` is registered (these are: {})", names.join(", ")));
    }
    Ok(found)
}

/// The helpers and all that they use, each once and after those that it uses.
pub(super) fn in_order(mut named: Vec<&'static Helper>) -> Result<Vec<&'static Helper>, String> {
    fn visit(helper: &'static Helper, seen: &mut HashSet<[&str; 3]>, order: &mut Vec<&'static Helper>) {
        if seen.insert(helper.identity()) {
            for used in helper.uses {
                visit(used, seen, order);
            }
            order.push(helper);
        }
    }
    named.sort_by_key(|helper| helper.name);
    let mut seen = HashSet::new();
    let mut order = Vec::new();
    for helper in named {
        visit(helper, &mut seen, &mut order);
    }
    let mut names = HashSet::new();
    match order.iter().find(|helper| !names.insert(helper.name)) {
        Some(twin) => Err(format!("two different helpers are called `{}`", twin.name)),
        None => Ok(order),
    }
}
