//! Turns recorded calls into a graph: it fuses them, and gives each reduction its private copies.

use super::Runtime;
use super::owner::Owner;
use super::reduction::private_copies;
use crate::data::storage::Storage;
use crate::error::Result;
use crate::graph::recording::builder::RecordingBuilder;
use crate::graph::recording::calls::CallList;
use crate::graph::recording::run::Run;

impl Runtime {
    /// Gives the graph's first run, and an owner of each buffer that it uses. The calls' buffers have owners.
    pub fn build_recording(&self, calls: CallList) -> Result<(Run, Vec<Owner>)> {
        let (shared, calls) = (self.share(), calls.finish(&self.fused_tasks));
        let (mut builder, mut owners) = (RecordingBuilder::default(), Vec::new());
        let keep = &mut |storage: &Storage| owners.push(Owner::new(&shared, storage.share()));
        for template in &calls.templates {
            let draft = template.draft();
            let copies = private_copies(self, &draft, true);
            let mut draft = draft;
            for copy in &copies {
                builder.push(copy.fill_draft(self, draft.node()), keep);
                draft.divert(copy.argument, copy.storage());
            }
            builder.push_call(draft, keep);
            for copy in &copies {
                builder.push(copy.combine_draft(self), keep);
            }
        }
        let run = builder.finish(calls, self.cpu.slots(), &mut |layout| {
            let storage = Storage::unallocated(self.home(), layout, None);
            owners.push(Owner::new(&shared, storage.clone()));
            storage
        })?;
        Ok((run, owners))
    }
}
