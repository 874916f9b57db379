//! What a picture holds beside its pixels.

use image::Delay;

pub(super) const INCHES_IN_A_METRE: f64 = 1.0 / 0.0254;

#[derive(Default)]
pub struct Metadata {
    /// An ICC profile.
    pub(super) profile: Option<Vec<u8>>,
    pub(super) resolution: Option<Resolution>,
    /// Its orientation has been applied, and reset.
    pub(super) exif: Option<Vec<u8>>,
    /// Set on the frames of an animation.
    pub(super) timing: Option<Timing>,
    pub(super) native: Native,
    /// A part of the file that is in neither the pixels nor these fields.
    pub lost: Option<&'static str>,
}

/// What only the format that was read can hold.
#[derive(Default)]
pub(super) enum Native {
    #[default]
    None,
    /// Whole segments, with their markers.
    Jpeg(Vec<u8>),
    Png(Box<png::Info<'static>>),
    Tiff(super::tiff::Carried),
}

#[derive(Clone, Copy)]
pub(super) struct Timing {
    pub delay: Delay,
    /// How often the animation plays; 0 is for ever.
    pub plays: u32,
}

/// Pixels in a unit of length, across and down.
#[derive(Clone, Copy)]
pub(super) struct Resolution {
    pub pixels: [f64; 2],
    /// Whether the unit is a metre. Otherwise only the pixels' shape is known.
    pub per_metre: bool,
}

impl Resolution {
    /// `units` is the number of the file's units in a metre. `None` if the values say nothing.
    pub fn new(pixels: [f64; 2], units: Option<f64>) -> Option<Self> {
        let known = pixels.iter().all(|&count| count > 0.0 && count.is_finite());
        let scale = units.unwrap_or(10_000.0 / pixels[0].max(pixels[1]));
        (known && (units.is_some() || pixels[0] != pixels[1]))
            .then(|| Self { pixels: pixels.map(|count| count * scale), per_metre: units.is_some() })
    }

    /// From the `ResolutionUnit` of TIFF and EXIF.
    pub fn from_tiff(pixels: [f64; 2], unit: u32) -> Option<Self> {
        let units = match unit {
            2 => Some(INCHES_IN_A_METRE),
            3 => Some(100.0),
            _ => None,
        };
        Self::new(pixels, units)
    }

    pub fn from_exif(exif: &[u8]) -> Option<Self> {
        let exif = exif::Reader::new().read_raw(exif.into()).ok()?;
        let value = |tag| Some(&exif.get_field(tag, exif::In::PRIMARY)?.value);
        let count = |tag| match value(tag)? {
            exif::Value::Rational(counts) => Some(counts.first()?.to_f64()),
            _ => None,
        };
        let unit = value(exif::Tag::ResolutionUnit).and_then(|unit| unit.get_uint(0)).unwrap_or(2);
        Self::from_tiff([count(exif::Tag::XResolution)?, count(exif::Tag::YResolution)?], unit)
    }

    /// Pixels in an inch, if the unit is known.
    pub fn per_inch(self) -> [f64; 2] {
        self.pixels.map(|count| if self.per_metre { count / INCHES_IN_A_METRE } else { count })
    }
}

impl Metadata {
    pub fn is_empty(&self) -> bool {
        let Self { profile, resolution, exif, timing, native, lost: _ } = self;
        profile.is_none()
            && resolution.is_none()
            && exif.is_none()
            && timing.is_none()
            && matches!(native, Native::None)
    }

    /// Notes that `part` is lost, if the file `has` it.
    pub fn note_lost(&mut self, has: bool, part: &'static str) {
        self.lost = self.lost.or(has.then_some(part));
    }

    /// The profile, if it describes pixels of so many `colours`. One for inks does not describe their RGB.
    pub(super) fn profile_for(&self, colours: usize) -> Option<Vec<u8>> {
        let space = if colours == 1 { b"GRAY" } else { b"RGB " };
        self.profile.clone().filter(|profile| profile.get(16..20) == Some(space))
    }
}
