//! Where the passes find their data.

/// A block of device memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Storage {
    Input,
    Output,
    /// One of the task's temporaries.
    Work(usize),
}

/// The direction in which a pass's lines run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Orientation {
    Rows,
    Columns,
}

/// A frame stored as tiles. The tiles, and the elements within each, are in row-major order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Layout {
    pub width: usize,
    pub height: usize,
    pub tile_width: usize,
    pub tile_height: usize,
}

impl Layout {
    pub fn row_major(width: usize, height: usize) -> Self {
        Self { width, height, tile_width: 1, tile_height: 1 }
    }

    /// The elements in a row of tiles.
    fn band(&self) -> usize {
        self.width.next_multiple_of(self.tile_width) * self.tile_height
    }

    /// The elements in a frame, padding included.
    pub fn size(&self) -> usize {
        self.band() * self.height.div_ceil(self.tile_height)
    }

    pub fn offset(&self, x: usize, y: usize) -> usize {
        let Self { tile_width, tile_height, .. } = *self;
        let tile = y / tile_height * self.band() + x / tile_width * tile_width * tile_height;
        tile + y % tile_height * tile_width + x % tile_width
    }

    /// Defines `NAME(across, i, c)`: element `i + c` of line `across` of the frame that starts at `start`.
    pub fn accessor(&self, name: &str, start: &str, direction: Orientation) -> String {
        let Self { tile_width, tile_height, .. } = *self;
        let x = (tile_width, tile_width * tile_height, 1);
        let y = (tile_height, self.band(), tile_width);
        let (along, across) = if direction == Orientation::Rows { (x, y) } else { (y, x) };
        // Tile sides are powers of two. Shifts, unlike divisions, are as cheap for signed indices.
        // There is no mask, since compilers turn some into 2-bit arithmetic, which Oclgrind gets wrong.
        let offset = |(side, between, within): (usize, usize, usize)| {
            format!("(((p) >> {}) * {} + (p) * {within})", side.ilog2(), between - side * within)
        };
        format!(
            "#define {name}_ALONG(p) {}\n#define {name}_ACROSS(p) {}\n\
             #define {name}(across, i, c) ELEMENT({start} + {name}_ACROSS(across), {name}_ALONG, {}, i, c)\n",
            offset(along),
            offset(across),
            along.0,
        )
    }
}

/// What an array's elements are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ElementType {
    Real,
    Complex,
    /// Two neighbours in a slice of real numbers that starts where a complex number could.
    RealPair,
}

/// Frames in device memory, one after another.
#[derive(Clone, Copy, Debug)]
pub(super) struct Array {
    pub memory: Storage,
    pub layout: Layout,
    pub element: ElementType,
}

impl Array {
    pub fn complex(memory: Storage, layout: Layout) -> Self {
        Self { memory, layout, element: ElementType::Complex }
    }

    /// The kernel parameter `name`, and the statements that define its accessor, `NAME`.
    pub fn declare(&self, name: &str, qualifier: &str, direction: Orientation) -> (String, String) {
        let (stored, used) = match self.element {
            ElementType::Real => ("real", "real"),
            ElementType::Complex => ("real2", "real2"),
            ElementType::RealPair => ("real", "real2"),
        };
        // Temporaries hold only the frames of the current batch.
        let frame =
            if matches!(self.memory, Storage::Work(_)) { "(ulong)frame" } else { "(first_frame + frame)" };
        let pointer = format!("global {qualifier} {used} *");
        let start = format!(
            "{pointer}{name}_frame = ({pointer})({name} + {name}_offset) + {frame} * {};\n",
            self.layout.size()
        );
        let accessor = self.layout.accessor(&name.to_uppercase(), &format!("{name}_frame"), direction);
        (format!("SLICE({qualifier} {stored}, {name})"), start + &accessor)
    }
}
