//! Spreads the filter over the CPU workers, as children of its task.

use std::sync::Arc;

use super::sweep::Sweep;
use super::window::Window;
use crate::api::{Call, Data, Result, Scheduler, Tile, TileOut, TileView, View};

/// The child tasks for samples `T`, whose keys are `K`.
pub(super) struct Children<T: Data, K: Data> {
    pub blocks: for<'a> fn(Arc<Sweep>, TileView<'a, T>, View<'a, K>) -> Call<'a>,
    pub patches: Patches<T, K>,
}

type Patches<T, K> = for<'a> fn(Arc<Sweep>, TileView<'a, T>, View<'a, K>, TileView<'a, T>, usize) -> Call<'a>;

impl<T: Data, K: Data> Children<T, K> {
    pub fn filter(
        &self,
        scheduler: &Scheduler,
        window: Window,
        input: Tile<T>,
        mut output: TileOut<T>,
    ) -> Result<()> {
        if window.is_empty() {
            return Ok(());
        }
        let sweep = Arc::new(Sweep::new(window));
        let extremes = scheduler.zeros::<K>(sweep.blocks * input.width())?;
        scheduler.scope(|scope| {
            let (input, output) = (scope.borrow_tile(input), scope.borrow_tile_mut(&mut output));
            let extremes = View::from(&extremes);
            if sweep.blocks > 0 {
                scheduler.spawn((self.blocks)(sweep.clone(), input, extremes))?;
            }
            scheduler.spawn((self.patches)(sweep.clone(), input, extremes, output, sweep.scratch()))?.wait()
        })
    }
}
