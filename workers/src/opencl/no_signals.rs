//! `signals` for a system that has none.

pub(super) fn preserving<R>(call_driver: impl FnOnce() -> R) -> R {
    call_driver()
}

pub(super) struct DivisionTrap;

impl DivisionTrap {
    pub(super) fn install() -> Self {
        Self
    }
}
