//! What ranks tell each other. Those from one rank to another arrive in order.

use crate::loan::Cause;
use crate::program::Mark;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Message {
    /// The outcome of a transfer.
    Parcel(Mark, Parcel),
    /// The sender of this is ready for the bytes that it was offered.
    Pull(Mark),
    /// The sender has come this far, and is waiting.
    Probe(Mark),
    /// The sender's tasks have finished up to here, with this failure if it is not empty.
    Done(Mark, String),
    /// The job cannot go on, for this reason.
    Abort(String),
    /// The sender will send no more.
    Bye,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Parcel {
    Inline(Vec<u8>),
    /// The bytes are on their way, under this tag.
    Announced {
        tag: i32,
        len: usize,
    },
    /// The bytes are announced once they are pulled.
    Offered,
    Failed(Cause),
}

/// A kind, two numbers for a mark, and two for the kind's own use. A body follows.
type Header = [u64; 5];

impl Message {
    pub fn encode(&self) -> Vec<u8> {
        let pack = |kind, mark: &Mark, [first, second]: [usize; 2], body: &[u8]| {
            let header: Header = [kind, mark.number, mark.hash, first as u64, second as u64];
            [bytemuck::bytes_of(&header), body].concat()
        };
        match self {
            Self::Parcel(mark, Parcel::Inline(bytes)) => pack(0, mark, [0; 2], bytes),
            Self::Parcel(mark, Parcel::Announced { tag, len }) => pack(1, mark, [*tag as usize, *len], &[]),
            Self::Parcel(mark, Parcel::Failed(Cause { task, why })) => {
                pack(2, mark, [task.len(), 0], format!("{task}{why}").as_bytes())
            }
            Self::Probe(mark) => pack(3, mark, [0; 2], &[]),
            Self::Done(mark, failure) => pack(4, mark, [0; 2], failure.as_bytes()),
            Self::Abort(why) => pack(5, &Mark::default(), [0; 2], why.as_bytes()),
            Self::Bye => pack(6, &Mark::default(), [0; 2], &[]),
            Self::Parcel(mark, Parcel::Offered) => pack(7, mark, [0; 2], &[]),
            Self::Pull(mark) => pack(8, mark, [0; 2], &[]),
        }
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let (header, body) = bytes.split_at_checked(size_of::<Header>())?;
        let [kind, number, hash, first, second]: Header = bytemuck::pod_read_unaligned(header);
        let (mark, text) = (Mark { number, hash }, |bytes| String::from_utf8_lossy(bytes).into_owned());
        Some(match kind {
            0 => Self::Parcel(mark, Parcel::Inline(body.into())),
            1 => Self::Parcel(mark, Parcel::Announced { tag: first as i32, len: second as usize }),
            2 => {
                let (task, why) = body.split_at_checked(first as usize)?;
                Self::Parcel(mark, Parcel::Failed(Cause { task: text(task), why: text(why) }))
            }
            3 => Self::Probe(mark),
            4 => Self::Done(mark, text(body)),
            5 => Self::Abort(text(body)),
            6 => Self::Bye,
            7 => Self::Parcel(mark, Parcel::Offered),
            8 => Self::Pull(mark),
            _ => return None,
        })
    }
}
