//! The instances of a generic task. A `static` cannot be generic, so one holds them all.

use std::any::{Any, TypeId};
use std::sync::OnceLock;

use cerium_scheduler::Task;

/// A list that only grows, and is read without a lock.
#[derive(Debug, Default)]
pub struct Instances(OnceLock<Box<Instance>>);

#[derive(Debug)]
struct Instance {
    key: TypeId,
    task: OnceLock<Task>,
    rest: Instances,
}

impl Instances {
    pub const fn new() -> Self {
        Self(OnceLock::new())
    }

    /// The task that `declare` makes. The type of that closure stands for the instance.
    #[inline]
    pub fn get(&self, declare: impl FnOnce() -> Task + 'static) -> &Task {
        self.find(declare.type_id()).get_or_init(declare)
    }

    fn find(&self, key: TypeId) -> &OnceLock<Task> {
        let mut list = self;
        loop {
            let instance =
                list.0.get_or_init(|| Box::new(Instance { key, task: OnceLock::new(), rest: Self::new() }));
            if instance.key == key {
                return &instance.task;
            }
            list = &instance.rest;
        }
    }
}

/// Such as `blur<u8, 3>`.
pub fn instance_name(task: &str, arguments: &[&dyn std::fmt::Display]) -> String {
    format!("{task}<{}>", Vec::from_iter(arguments.iter().map(ToString::to_string)).join(", "))
}
