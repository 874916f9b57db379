//! The ways to split a task, and for each the loops that a user might write.

/// In `loops`, `BODY` runs once for each element, with `x`, `y`, `value`, `out` and `seen` defined.
pub struct Split {
    /// Here `EACH(form)` applies a form to `input`, `output` and `digests`, with `_` for the argument.
    pub option: &'static str,
    pub on_tiles: bool,
    /// Whether the CPU meets the indices in order, and so reports the same failure of several as a device.
    pub in_order: bool,
    /// Whether bodies are short and have no loops, so that a work-item takes several indices.
    pub is_light: bool,
    /// The width and height of one index's part, where those are fixed.
    pub part: [usize; 2],
    pub loops: &'static [&'static str],
}

const ZIPPED: &str =
    "for (((x, &value), out), seen) in chunk.x().zip(input).zip(output.iter_mut()).zip(digests.iter_mut()) {
let y = 0usize;
BODY
}";

const INDEXED: &str = "for i in 0..output.len() {
let (x, y, value) = (chunk.x().start + i, chunk.range()[1] - 1, input[i]);
let (out, seen) = (&mut output[i], &mut digests[i]);
BODY
}";

const CLOSURE: &str =
    "output.iter_mut().zip(digests.iter_mut()).zip(input.iter().copied()).for_each(|((out, seen), value)| {
let (x, y) = (1usize, 0usize);
BODY
});";

const GATHERED: &str = "for (x, (out, seen)) in chunk.x().zip(output.iter_mut().zip(digests.iter_mut())) {
let (y, value) = (0usize, input[(x + 1) % input.len()]);
BODY
}";

const IN_THREES: &str = "for (((x, part), outs), seens) in chunk.x().zip(input.chunks(3)).zip(output.chunks_mut(3)).zip(digests.chunks_mut(3)) {
for (y, &value) in part.iter().rev().enumerate() {
let (out, seen) = (&mut outs[y], &mut seens[y]);
BODY
outs[`index`] = `O`;
}
}";

const SERIAL: &str = "let mut y = 0usize;
for (x, &value) in input.iter().enumerate().rev() {
let (out, seen) = (&mut output[x], &mut digests[x]);
BODY
y = *seen as usize;
output[`index`] = `O`;
}";

/// With nothing mutable but the reduction, which alone shows what the body did.
const REDUCING: &str = "for x in chunk.x() {
let (y, value, mut own, mut unseen) = (0usize, input[x], output[x], 0u64);
let (out, seen) = (&mut own, &mut unseen);
BODY
}";

const BY_ORIGIN: &str = "let [left, top] = output.origin();
for (j, (outs, seens)) in output.rows_mut().zip(digests.rows_mut()).enumerate() {
for (i, (out, seen)) in outs.iter_mut().zip(seens).enumerate() {
let (x, y, value) = (left + i, top + j, input.row(j)[i]);
BODY
}
}";

const BY_CHUNK: &str = "for (j, y) in chunk.y().enumerate() {
for (i, x) in chunk.x().enumerate() {
let (y, value) = (y + 100 * chunk.z().start, input.row(j)[i]);
let (out, seen) = (&mut output.row_mut(j)[i], &mut digests.row_mut(j)[i]);
BODY
}
}";

const STENCIL: &str = "for ((y, outs), seens) in chunk.y().zip(output.rows_mut()).zip(digests.rows_mut()) {
for ((x, out), seen) in chunk.x().zip(outs).zip(seens) {
let value = input.row(y.saturating_sub(1))[(x + 1).min(input.width() - 1)];
BODY
}
}";

const SLICES: Split = Split {
    option: "over(EACH(_))",
    on_tiles: false,
    in_order: true,
    is_light: false,
    part: [1, 1],
    loops: &[],
};
const TILES: Split = Split { on_tiles: true, ..SLICES };

pub const SPLITS: [Split; 15] = [
    Split { loops: &[ZIPPED, INDEXED, CLOSURE], ..SLICES },
    Split { is_light: true, loops: &[ZIPPED], ..SLICES },
    Split { loops: &[BY_ORIGIN, BY_CHUNK], ..TILES },
    Split { option: "over(output, digests)", loops: &[GATHERED], ..SLICES },
    Split { option: "over(output, digests)", is_light: true, loops: &[STENCIL], ..TILES },
    Split { option: "over(EACH(rows(_)))", loops: &[BY_ORIGIN], ..TILES },
    Split { option: "over(EACH(chunks(_, 3)))", part: [3, 1], loops: &[IN_THREES], ..SLICES },
    Split { is_light: true, loops: &[ZIPPED, INDEXED, CLOSURE], ..SLICES },
    Split { option: "over(EACH(columns(_)))", in_order: false, loops: &[BY_ORIGIN], ..TILES },
    Split { option: "same_len(input, output)", loops: &[SERIAL], ..SLICES },
    Split { is_light: true, loops: &[BY_ORIGIN, BY_CHUNK], ..TILES },
    Split {
        option: "over(EACH(tiles(_, 2, 3)))",
        in_order: false,
        part: [2, 3],
        loops: &[BY_ORIGIN],
        ..TILES
    },
    Split { option: "range(input.len())", loops: &[REDUCING], ..SLICES },
    Split { option: "over(output, digests)", is_light: true, loops: &[GATHERED], ..SLICES },
    Split { option: PLANES, in_order: false, loops: &[BY_ORIGIN, BY_CHUNK], ..TILES },
];

const PLANES: &str = "over(EACH(planes(_, input.height().div_ceil(2))))";

impl Split {
    pub fn option(&self) -> String {
        let Some(form) = self.option.strip_prefix("over(EACH(").and_then(|rest| rest.strip_suffix("))"))
        else {
            return self.option.to_owned();
        };
        format!("over({})", ["input", "output", "digests"].map(|name| form.replacen('_', name, 1)).join(", "))
    }

    pub fn writes(&self) -> bool {
        self.loops != [REDUCING]
    }
}
