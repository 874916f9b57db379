//! The checks of a call that soundness rests on.

use super::node::body::Body;
use crate::data::access::Access;
use crate::error::{Error, Result};

/// Refuses a call that uses a buffer of another domain, writes what is borrowed for reading, or has arguments that
/// conflict. `accesses` are the body's, sorted by storage.
#[inline(always)]
pub(crate) fn verify(body: &Body, accesses: &[Access<'_>], root_domain: u64, domain: u64) -> Result<()> {
    for (index, access) in accesses.iter().enumerate() {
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
        if let Some(other) = first_conflict(access, &accesses[index + 1..]) {
            return Err(refuse_overlap(body, access, other));
        }
    }
    let edges = body.extra.as_ref().map_or(&[][..], |extra| &extra.after);
    if edges.iter().any(|after| after.domain != domain && !after.task.is_finished()) {
        let why = "it is to run after an unfinished task of another scheduler or another parent";
        return Err(Error::refused(body.name(), why));
    }
    Ok(())
}

/// Whether two of these accesses, which are sorted by storage, overlap with one of them written.
pub(crate) fn has_conflict(accesses: &[Access<'_>]) -> bool {
    accesses
        .iter()
        .enumerate()
        .any(|(index, access)| first_conflict(access, &accesses[index + 1..]).is_some())
}

#[inline(always)]
fn first_conflict<'a, 'b>(access: &Access<'b>, later: &'a [Access<'b>]) -> Option<&'a Access<'b>> {
    for other in later {
        if other.storage.id() != access.storage.id() {
            break;
        } else if access.conflicts_with(other) {
            return Some(other);
        }
    }
    None
}

/// The names of the arguments that make this access.
fn argument_names<'a>(body: &'a Body, access: &'a Access<'_>) -> impl Iterator<Item = String> {
    let key = |access: &Access<'_>| (access.storage.id(), access.region, access.mode);
    let buffers = body.args.buffers().iter().zip(body.args.accesses());
    let same = buffers.filter(move |(_, other)| key(other) == key(access));
    same.filter_map(|(buffer, _)| Some(format!("`{}`", body.task()?.parameters()[buffer.index].name())))
}

#[cold]
fn refuse_foreign(body: &Body, access: &Access<'_>, root_domain: u64) -> Error {
    let why = if access.storage.home.root_domain == root_domain {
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
