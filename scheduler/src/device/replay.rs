//! Prepares a recorded graph to run on a device as one sequence, and keeps that for its later runs.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::brick::slabs;
use super::cache::BlockId;
use super::driver::Driver;
use super::launch::Obstacle;
use super::reservation::{Areas, Reservation, rows_of};
use super::sequence::{Prepared, Sequence};
use super::types::Launch;
use crate::data::access::Access;
use crate::data::dma::{Area, Block};
use crate::data::storage::StorageId;
use crate::error::{Error, contain};
use crate::graph::node::ready::Ready;
use crate::graph::recording::run::{Run, RunIdentity};
use crate::task::shapes::Shapes;

/// The most graphs that a device remembers. Each holds a kilobyte or so for each of its launches.
const MOST_REPLAYS: usize = 256;

pub(super) struct Replay {
    pub prepared: Prepared,
    /// For each call of the sequence, its index in the graph.
    pub calls: Vec<usize>,
    identity: RunIdentity,
    /// Where its buffers were, and its flag.
    blocks: Vec<(StorageId, Block)>,
    flag: Option<Area>,
}

/// By the graph, and whether it is run as a loop.
#[derive(Default)]
pub(super) struct Replays(FxHashMap<(usize, bool), Arc<Replay>>);

impl Replays {
    pub fn remove_dropped(&mut self) {
        self.0.retain(|_, replay| replay.identity.is_alive());
    }
}

impl Driver {
    /// The sequence for a run whose buffers have their blocks.
    pub(super) fn replay_of(
        &mut self,
        job: &Ready,
        run: &Run,
        reserved: &Reservation<'_>,
    ) -> Result<Arc<Replay>, Obstacle> {
        let blocks =
            || reserved.blocks.iter().map(|(access, id)| (access.storage.id(), self.cache[*id].block));
        let flag = run.condition.as_ref().and_then(|condition| {
            let (_, id) =
                reserved.blocks.iter().find(|it| it.0.storage.id() == condition.flag.storage.id())?;
            self.cache[*id].area(&condition.flag.region)
        });
        let key = (run.graph_id(), flag.is_some());
        if let Some(known) = self.replays.0.get(&key)
            && known.identity.is_of(run)
            && known.flag == flag
            && blocks().eq(known.blocks.iter().copied())
        {
            let known = known.clone();
            return self.prepare(job, |_, _| Ok(known.clone()));
        }
        let blocks = blocks().collect();
        let (prepared, calls) = self.prepare_run(job, run, reserved, flag)?;
        let replay = Arc::new(Replay { prepared, calls, identity: run.identity(), blocks, flag });
        self.replays.remove_dropped();
        if self.replays.0.len() >= MOST_REPLAYS {
            self.replays.0.clear();
        }
        self.replays.0.insert(key, replay.clone());
        Ok(replay)
    }

    fn prepare_run(
        &mut self,
        job: &Ready,
        run: &Run,
        reserved: &Reservation<'_>,
        flag: Option<Area>,
    ) -> Result<(Prepared, Vec<usize>), Obstacle> {
        let refusal = |why: &str| Obstacle::Refused(Error::invalid(why));
        let blocks =
            FxHashMap::from_iter(reserved.blocks.iter().map(|(access, id)| (access.storage.id(), *id)));
        let (bound, mut located) = (run.calls(), Vec::new());
        for stage in run.whole().into_iter().flat_map(|whole| &whole.stages) {
            let mut calls = Vec::new();
            for (call, shapes) in stage.iter().filter_map(|&call| Some((call, bound.get(call)?))) {
                let division = contain(|| shapes.division()).flatten().map_err(|why| refusal(&why))?;
                calls.extend(
                    (!division.is_empty())
                        .then(|| (call, shapes, division.range, self.areas_in(&blocks, shapes))),
                );
            }
            located.extend((!calls.is_empty()).then_some(calls));
        }
        let mut stages = Vec::new();
        for calls in &located {
            stages.push(Vec::from_iter(
                calls.iter().map(|(_, shapes, range, areas)| Launch::new(*shapes, *range, areas)),
            ));
        }
        if stages.is_empty() {
            return Err(refusal("the graph launches nothing"));
        }
        let prepared = self.prepare(job, |worker, waker| {
            worker.prepare_sequence(&Sequence { stages: &stages, flag, waker })
        })?;
        self.takes_sequences &= prepared.is_some();
        let calls = located.iter().flatten().map(|(call, ..)| *call).collect();
        Ok((prepared.ok_or_else(|| refusal("the device takes no sequences"))?, calls))
    }

    /// Where a call's arguments lie in the blocks of their whole buffers.
    fn areas_in(&self, blocks: &FxHashMap<StorageId, BlockId>, shapes: Shapes<'_>) -> Areas {
        let locate = |access: Access<'_>| {
            let id = blocks.get(&access.storage.id()).filter(|_| !access.region.is_empty())?;
            self.cache[*id].area(&access.region)
        };
        let mut areas = Areas::from_elem(None, Launch::slots(&shapes));
        for (at, buffer) in shapes.packed.buffers().iter().enumerate() {
            let area = locate(shapes.packed.access(at));
            areas[buffer.index] = area.map(|area| area.in_rows(rows_of(&shapes, buffer.index)));
        }
        for slab in slabs(shapes) {
            areas[slab.slot] = locate(slab.hull);
        }
        areas
    }
}
