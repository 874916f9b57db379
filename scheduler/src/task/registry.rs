//! Finds tasks by name or number.

use std::collections::HashMap;
use std::sync::LazyLock;

use parking_lot::RwLock;

use super::Task;
use crate::error::{Error, ErrorKind, Result};

/// A task that the macro declared, in any crate of the program.
#[derive(Debug)]
pub struct Registration(pub fn() -> &'static Task);

inventory::collect!(Registration);

/// Tasks by the last segment of their names.
#[derive(Default)]
struct Index(HashMap<String, Vec<Task>>);

fn last_segment(name: &str) -> &str {
    name.rsplit("::").next().unwrap_or(name)
}

impl Index {
    fn insert(&mut self, task: Task) {
        self.0.entry(last_segment(task.name()).into()).or_default().push(task);
    }

    fn like(&self, name: &str) -> impl Iterator<Item = &Task> {
        self.0.get(last_segment(name)).into_iter().flatten()
    }
}

static DECLARED: LazyLock<Index> = LazyLock::new(|| {
    let mut index = Index::default();
    inventory::iter::<Registration>().for_each(|registration| index.insert(registration.0().clone()));
    index
});

/// The declared tasks, and those added to one scheduler.
#[derive(Default)]
pub(crate) struct Registry(RwLock<Index>);

impl Registry {
    pub fn register(&self, task: Task) -> Result<()> {
        let (declared, mut added) = (&*DECLARED, self.0.write());
        let clashes = |other: &&Task| {
            other.qualified_name() == task.qualified_name()
                || task.number().is_some() && other.number() == task.number()
        };
        if let Some(other) = declared.0.values().chain(added.0.values()).flatten().find(clashes) {
            return Err(Error::refused(
                task.name(),
                format!("`{}` has its name or number", other.qualified_name()),
            ));
        }
        added.insert(task);
        Ok(())
    }

    pub fn all(&self) -> Vec<Task> {
        let mut tasks = Vec::from_iter(DECLARED.0.values().flatten().cloned());
        tasks.extend(self.0.read().0.values().flatten().cloned());
        tasks.sort_by(|a, b| a.qualified_name().cmp(b.qualified_name()));
        tasks
    }

    pub fn named(&self, name: &str) -> Result<Task> {
        let ends_with_it = |task: &&Task| {
            task.qualified_name()
                .strip_suffix(name)
                .is_some_and(|path| path.is_empty() || path.ends_with("::"))
        };
        let declared = DECLARED.like(name);
        let mut found =
            Vec::from_iter(declared.chain(self.0.read().like(name)).filter(ends_with_it).cloned());
        // A whole name wins over the end of one, and a user's task over one in Cerium's own namespace.
        let rank =
            |task: &Task| (task.qualified_name() != name, task.qualified_name().starts_with("cerium::"));
        let best = found.iter().map(rank).min();
        found.retain(|task| Some(rank(task)) == best);
        the_one(found, format_args!("named `{name}`"), || self.suggest(name))
    }

    pub fn numbered(&self, number: u32) -> Result<Task> {
        let found = self.all().into_iter().filter(|task| task.number() == Some(number)).collect();
        the_one(found, format_args!("numbered {number}"), String::new)
    }

    fn suggest(&self, name: &str) -> String {
        let wanted = last_segment(name).to_lowercase();
        let tasks = self.all();
        let likeness =
            |task: &Task| strsim::normalized_damerau_levenshtein(&wanted, &task.name().to_lowercase());
        match tasks
            .iter()
            .max_by(|a, b| likeness(a).total_cmp(&likeness(b)))
            .filter(|task| likeness(task) >= 0.5)
        {
            Some(task) if name.contains("::") => format!("; did you mean `{}`?", task.qualified_name()),
            Some(task) => format!("; did you mean `{}`?", task.name()),
            None => "; a crate that only declares tasks needs `use that_crate as _;`".into(),
        }
    }
}

fn the_one(
    mut found: Vec<Task>,
    called: std::fmt::Arguments<'_>,
    advice: impl Fn() -> String,
) -> Result<Task> {
    let message = match found.len() {
        0 => format!("no task is {called}{}", advice()),
        1 => return Ok(found.swap_remove(0)),
        _ => {
            let mut names = Vec::from_iter(found.iter().map(Task::qualified_name));
            names.sort_unstable();
            format!("more than one task is {called}; say which of `{}`", names.join("`, `"))
        }
    };
    Err(Error::new(ErrorKind::UnknownTask, message))
}
