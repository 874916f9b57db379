//! Real rows as half as many complex values.
//!
//! A row of even width is read as complex numbers, its even samples the real parts and its odd samples the
//! imaginary. Rows of odd width go in pairs, one as the real part and one as the imaginary. Either way, values k and
//! n − k of the transform hold value k of both parts' spectra. Real columns are transformed as they are.

use super::array::{Array, ElementType, Layout, Storage};
use super::axis::End;
use super::pass::Snippet;

/// How real lines and the halves of their spectra are read and written.
pub(super) trait RealLines {
    fn load_samples(&self) -> End;
    fn store_samples(&self) -> End;
    /// Writes frequencies 0 to half the length.
    fn store_spectrum(&self, array: Array) -> End;
    /// Reads them, such that an inverse transform gives the lines times their length. The imaginary parts that
    /// no real line has are ignored.
    fn load_spectrum(&self, array: Array) -> End;
}

/// The columns of real matrices with this layout.
pub(super) struct RealColumns(pub Layout);

impl RealColumns {
    fn samples(&self, memory: Storage, code: &str) -> End {
        let array = Array { memory, layout: self.0, element: ElementType::Real };
        End { array, code: Snippet::new(code), folded: false }
    }
}

impl RealLines for RealColumns {
    fn load_samples(&self) -> End {
        self.samples(Storage::Input, "z = pair(FROM(across, i, c), 0);")
    }

    fn store_samples(&self) -> End {
        self.samples(Storage::Output, "TO(across, i, c) = z.x;")
    }

    fn store_spectrum(&self, array: Array) -> End {
        let code = End::store(array).code.within(&format!("if (i + c <= {}) @", self.0.height / 2));
        End { array, code, folded: false }
    }

    fn load_spectrum(&self, array: Array) -> End {
        let n = self.0.height;
        let code = Snippet::new(format!(
            "z = i + c <= {n} / 2 ? FROM(across, i, c) : conjugate(FROM(across, {n} - i, -c));
if (i + c == 0 || 2 * (i + c) == {n}) z.y = 0;"
        ));
        End { array, code, folded: false }
    }
}

/// The rows of real matrices.
#[derive(Clone, Copy)]
pub(super) struct RealRows {
    pub width: usize,
    pub height: usize,
    /// Whether the slice starts where a complex number could.
    pub aligned: bool,
}

impl RealRows {
    fn paired(&self) -> bool {
        self.width % 2 == 1
    }

    /// The length and the number of the complex lines.
    pub fn lines(&self) -> (usize, usize) {
        if self.paired() { (self.width, self.height.div_ceil(2)) } else { (self.width / 2, self.height) }
    }

    /// The array, and the places of a value's real and imaginary parts unless one access reaches both.
    fn samples(&self, memory: Storage, name: &str) -> (Array, Option<[String; 2]>) {
        let array = |width, element| Array { memory, layout: Layout::row_major(width, self.height), element };
        if self.paired() {
            (
                array(self.width, ElementType::Real),
                Some([0, 1].map(|k| format!("{name}(2 * across + {k}, i, c)"))),
            )
        } else if self.aligned {
            (array(self.width / 2, ElementType::RealPair), None)
        } else {
            (
                array(self.width, ElementType::Real),
                Some([0, 1].map(|k| format!("{name}(across, 2 * i, 2 * c + {k})"))),
            )
        }
    }

    /// Whether a line has an imaginary part: the last of an odd number of rows has no partner.
    fn has_second(&self) -> String {
        if self.paired() { format!("2 * across + 1 < {}", self.height) } else { "true".to_owned() }
    }
}

impl RealLines for RealRows {
    fn load_samples(&self) -> End {
        match self.samples(Storage::Input, "FROM") {
            (array, None) => End::load(array),
            (array, Some([x, y])) => {
                let code = Snippet::new(format!("z = pair({x}, {} ? {y} : 0);", self.has_second()));
                End { array, code, folded: false }
            }
        }
    }

    fn store_samples(&self) -> End {
        match self.samples(Storage::Output, "TO") {
            (array, None) => End::store(array),
            (array, Some([x, y])) => {
                let code = Snippet::new(format!("{x} = z.x;\nif ({}) {y} = z.y;", self.has_second()));
                End { array, code, folded: false }
            }
        }
    }

    fn store_spectrum(&self, array: Array) -> End {
        let parts = "const real2 a = REAL(0.5) * (z + conjugate(mirror)), d = REAL(-0.5) * times_i(z - conjugate(mirror));\n@";
        let n = self.width / 2;
        let code = if self.paired() {
            Snippet::new(format!(
                "TO(2 * across, i, c) = a;\nif ({}) TO(2 * across + 1, i, c) = d;",
                self.has_second()
            ))
        } else {
            Snippet::new(format!(
                "const real2 turned = times(d, ROW_ROOTS(i + c));
TO(across, i, c) = a + turned;
if (2 * (i + c) != {n}) TO(across, {n} - i, -c) = conjugate(a - turned);"
            ))
            .with_roots("row_roots", self.width)
        };
        End { array, code: code.within(parts), folded: true }
    }

    fn load_spectrum(&self, array: Array) -> End {
        let n = self.width / 2;
        let code = if self.paired() {
            Snippet::new(format!(
                "real2 a = FROM(2 * across, i, c), d = ZERO;
if ({}) d = FROM(2 * across + 1, i, c);
if (i + c == 0) a.y = d.y = 0;",
                self.has_second()
            ))
        } else {
            Snippet::new(format!(
                "real2 low = FROM(across, i, c), high = conjugate(FROM(across, {n} - i, -c));
if (i + c == 0) low.y = high.y = 0;
const real2 a = low + high, d = times(low - high, conjugate(ROW_ROOTS(i + c)));"
            ))
            .with_roots("row_roots", self.width)
        };
        End {
            array,
            code: code.within("@\nz = a + times_i(d);\nmirror = conjugate(a - times_i(d));"),
            folded: true,
        }
    }
}
