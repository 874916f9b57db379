//! The checks of a call that soundness rests on.

use super::node::body::Body;
use crate::data::access::Access;
use crate::error::{Error, Result};

/// So few accesses are compared pair by pair.
const FEW_ACCESSES: usize = 4;

/// Refuses a call that uses a buffer of another domain, writes what is borrowed for reading, or has arguments that
/// conflict. `accesses` are the body's, sorted by storage and, if there are more than [`FEW_ACCESSES`], by start.
#[inline(always)]
pub(crate) fn verify(body: &Body, accesses: &[Access<'_>], root_domain: u64, domain: u64) -> Result<()> {
    for access in accesses {
        if !access.storage.is_in_domain(domain) {
            return Err(refuse_foreign(body, access, root_domain));
        }
        if access.storage.is_read_only && access.mode.writes() {
            return Err(refuse_access(
                body,
                access,
                "is written, but its memory is borrowed only for reading",
            ));
        }
    }
    if let Some((one, other)) = find_conflict(accesses) {
        return Err(refuse_overlap(body, one, other));
    }
    let edges = body.extra.as_ref().map_or(&[][..], |extra| &extra.after);
    if edges.iter().any(|after| after.domain != domain && !after.task.is_finished()) {
        let why = "it is to run after an unfinished task of another scheduler or another parent";
        return Err(Error::refused(body.name(), why));
    }
    Ok(())
}

/// Whether two of a node's [sorted accesses](Body::sorted_accesses) overlap, with one of them written.
pub(crate) fn has_conflict(accesses: &[Access<'_>]) -> bool {
    find_conflict(accesses).is_some()
}

#[inline(always)]
fn find_conflict<'a, 'b>(accesses: &'a [Access<'b>]) -> Option<(&'a Access<'b>, &'a Access<'b>)> {
    if accesses.len() > FEW_ACCESSES {
        return find_conflict_among_many(accesses);
    }
    for (index, access) in accesses.iter().enumerate() {
        for other in &accesses[index + 1..] {
            if other.storage.id() != access.storage.id() {
                break;
            } else if access.conflicts_with(other) {
                return Some((access, other));
            }
        }
    }
    None
}

/// Sweeps each buffer from its start, comparing an access only with the earlier ones that reach as far.
fn find_conflict_among_many<'a, 'b>(accesses: &'a [Access<'b>]) -> Option<(&'a Access<'b>, &'a Access<'b>)> {
    let of_each_buffer = accesses.chunk_by(|a, b| a.storage.id() == b.storage.id());
    for same in of_each_buffer.filter(|same| same.len() > 1 && same.iter().any(|access| access.mode.writes()))
    {
        let (mut reads, mut writes) = (Vec::<&Access<'_>>::new(), Vec::<&Access<'_>>::new());
        for access in same {
            let reaches = |earlier: &&Access<'_>| earlier.region.end() > access.region.start;
            writes.retain(reaches);
            if access.mode.writes() {
                reads.retain(reaches);
            }
            let earlier_reads = if access.mode.writes() { &reads[..] } else { &[] };
            if let Some(earlier) =
                writes.iter().chain(earlier_reads).find(|earlier| earlier.conflicts_with(access))
            {
                return Some((earlier, access));
            }
            if access.mode.writes() { writes.push(access) } else { reads.push(access) }
        }
    }
    None
}

/// The names of the arguments that make this access.
fn argument_names<'a>(body: &'a Body, access: &'a Access<'_>) -> impl Iterator<Item = String> {
    let key = |access: &Access<'_>| (access.storage.id(), access.region, access.mode);
    let same = body.args.accesses_by_parameter().filter(move |(_, other)| key(other) == key(access));
    same.filter_map(|(index, _)| Some(format!("`{}`", body.task()?.parameters()[index].name())))
}

#[cold]
fn refuse_foreign(body: &Body, access: &Access<'_>, root_domain: u64) -> Error {
    let mut tokens = body.controls().into_iter().flat_map(|controls| &controls.late_buffers);
    let why = if tokens.any(|late| late.result.token.get().is_some_and(|it| it.id() == access.storage.id())) {
        "is the handle of a task of another scheduler or another parent: join it, and pass its buffer"
    } else if access.storage.home.root_domain == root_domain {
        "is not this task's to use: inside a task, use buffers that it made, or lend its arguments with `scope`"
    } else {
        "belongs to another scheduler"
    };
    refuse_access(body, access, why)
}

#[cold]
fn refuse_access(body: &Body, access: &Access<'_>, why: &str) -> Error {
    match argument_names(body, access).next() {
        Some(argument) => Error::refused(body.name(), format!("{argument} {why}")),
        None => Error::invalid(format!("the buffer {why}")),
    }
}

#[cold]
fn refuse_overlap(body: &Body, one: &Access<'_>, other: &Access<'_>) -> Error {
    let first = argument_names(body, one).next().unwrap_or_else(|| "a buffer".into());
    let second = argument_names(body, other).find(|name| *name != first).unwrap_or_else(|| "another".into());
    Error::refused(body.name(), format!("{first} and {second} overlap, and one of them is written"))
}
