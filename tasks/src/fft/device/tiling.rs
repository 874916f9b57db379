//! Chooses how a frame is stored between a row pass and a column pass.
//!
//! Memory is moved in sectors of 32 bytes. Reading part of one costs little, as the cache keeps the rest for the
//! next work-group, but writing part of one makes a pass up to three times slower. So a frame is stored in tiles
//! such that the few lines in a work-group of the pass that writes it fill whole sectors.

use super::array::Layout;
use super::axis::FrameAxis;
use crate::fft::frame::Action;

/// The lines that a work-group of each pass takes, and the layouts that suit them.
pub(super) struct Tiling {
    pub row_lanes: usize,
    pub column_lanes: usize,
    /// What a row pass writes for a column pass.
    pub for_columns: Layout,
    /// What a column pass writes for a row pass. If the two are equal, a filter's column pass works in place.
    pub for_rows: Layout,
}

impl Tiling {
    pub fn choose(rows: FrameAxis, columns: FrameAxis, action: Action) -> Self {
        let (plain, sector) = (Layout::row_major(columns.count, columns.length), rows.budget.sector());
        // The thresholds count values of single precision.
        let weight = |length| FrameAxis::padded_length(length) * rows.budget.value_bytes / 8;
        let tiled = |tile_width, rows: usize| Layout {
            tile_width,
            tile_height: rows.min(1 << plain.height.ilog2()),
            ..plain
        };
        // Small work-groups share a compute unit, and one computes while another waits for memory. But the caller's
        // arrays have no tiles, so a column pass that reads or writes one needs neighbouring columns.
        let column_lanes = match (weight(columns.length), action) {
            (..=1024, _) | (_, Action::Forward) | (4097.., Action::Inverse) => sector,
            (..=2048, _) | (_, Action::Inverse) => sector / 2,
            _ => 1,
        };
        if plain.height < sector || (FrameAxis { lanes: column_lanes, ..columns }).geometry(false).is_none() {
            return Self { row_lanes: 1, column_lanes: sector, for_columns: plain, for_rows: plain };
        }
        let two_rows_fit =
            weight(rows.length) <= 4096 && FrameAxis { lanes: 2, ..rows }.geometry(true).is_some();
        let row_lanes = if column_lanes < sector && two_rows_fit { 2 } else { 1 };
        let for_columns = tiled(sector / row_lanes, 8);
        let for_rows =
            if column_lanes < for_columns.tile_width { tiled(column_lanes, sector) } else { for_columns };
        Self { row_lanes, column_lanes, for_columns, for_rows }
    }
}
