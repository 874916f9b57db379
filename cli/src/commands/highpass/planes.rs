//! The colours of a page as planes of floats, and the way back.

use std::iter;

use anyhow::Result;
use cerium::Scheduler;

use crate::files::{Kind, Page, RUN, Samples};
use crate::headroom::peak;

/// The pixels in one task: about a millisecond's work.
const PIECE: usize = 64 * RUN;

/// One plane for each sample of a pixel but alpha. A complex channel has two.
pub struct Planes {
    pub planes: Vec<Samples>,
    /// The [`peak`] of each, before it was filtered.
    pub peaks: Vec<f64>,
    is_complex: bool,
}

/// How a result is shown: `gain` makes a share of `white` of a magnitude.
#[derive(Clone, Copy)]
pub struct Shown {
    pub kind: Kind,
    pub white: f64,
    pub gain: f64,
}

/// The runs of the piece that starts at `first`, each with where it starts in the piece.
fn runs(first: usize, pixels: usize) -> impl Iterator<Item = (usize, usize)> {
    let len = PIECE.min(pixels - first);
    (0..len).step_by(RUN).map(move |start| (start, RUN.min(len - start)))
}

/// The [`peak`] of what `load` gives for runs of pixels.
fn peak_of(scheduler: &Scheduler, pixels: usize, load: impl Fn(usize, &mut [f64]) + Sync) -> Result<f64> {
    let peaks = scheduler.map("find_peak", (0..pixels).step_by(PIECE), |first| {
        let mut run = [0.0; RUN];
        runs(first, pixels).fold(0.0, |most, (start, len)| {
            load(first + start, &mut run[..len]);
            peak(&[most, peak(&run[..len])])
        })
    });
    Ok(peak(&peaks?))
}

impl Planes {
    /// Each colour is scaled by its alpha, as a share of the page's largest, so that what is hidden makes no edge.
    pub fn of(scheduler: &Scheduler, page: &Page) -> Result<Self> {
        let (pixels, step, samples) = (page.width * page.height, page.samples_per_pixel(), &page.samples);
        let alpha = page.alpha.filter(|&alpha| !page.is_uniform(alpha));
        let most =
            |alpha| peak_of(scheduler, pixels, |start, run| samples.load(start * step + alpha, step, run));
        let alpha = alpha.zip(alpha.map(most).transpose()?);
        let kind = samples.kind().precision();
        let mut planes = Vec::from_iter(page.colour_samples().map(|_| Samples::zeros(kind, pixels)));
        let pieces = iter::zip(&mut planes, page.colour_samples()).flat_map(|(plane, sample)| {
            plane.parts_mut(PIECE).zip((0..).step_by(PIECE)).map(move |(part, first)| (sample, part, first))
        });
        let peaks = scheduler.map("split_planes", pieces, |(sample, mut part, first)| {
            let (mut run, mut opacities) = ([0.0; RUN], [0.0; RUN]);
            runs(first, pixels).fold(0.0, |most, (start, len)| {
                samples.load((first + start) * step + sample, step, &mut run[..len]);
                if let Some((alpha, opaque)) = alpha {
                    samples.load((first + start) * step + alpha, step, &mut opacities[..len]);
                    for (value, &opacity) in run.iter_mut().zip(&opacities) {
                        *value = if opacity <= 0.0 { 0.0 } else { *value * (opacity / opaque) };
                    }
                }
                part.store(start, 1, &run[..len]);
                peak(&[most, peak(&run[..len])])
            })
        })?;
        Ok(Self {
            planes,
            peaks: peaks.chunks(pixels.div_ceil(PIECE)).map(peak).collect(),
            is_complex: page.complex,
        })
    }

    /// Fills `run` with the magnitudes of a colour, from the pixel `start` on.
    fn magnitudes(&self, colour: usize, start: usize, run: &mut [f64]) {
        self.planes[colour * (1 + usize::from(self.is_complex))].load(start, 1, run);
        if self.is_complex {
            let mut imaginary = [0.0; RUN];
            self.planes[2 * colour + 1].load(start, 1, &mut imaginary);
            run.iter_mut().zip(imaginary).for_each(|(real, imaginary)| *real = real.hypot(imaginary));
        }
        run.iter_mut().for_each(|value| *value = value.abs());
    }

    pub fn largest_magnitude(&self, scheduler: &Scheduler) -> Result<f64> {
        let of = |colour| {
            peak_of(scheduler, self.planes[0].len(), |start, run| self.magnitudes(colour, start, run))
        };
        let colours = self.planes.len() / (1 + usize::from(self.is_complex));
        Ok(peak(&(0..colours).map(of).collect::<Result<Vec<_>>>()?))
    }

    /// Replaces the page's colours: by their magnitudes if they are `shown`, and otherwise as they are.
    pub fn into_page(self, scheduler: &Scheduler, page: &mut Page, shown: Option<Shown>) -> Result<()> {
        let (pixels, step) = (
            page.width * page.height,
            if shown.is_some() { page.channels } else { page.samples_per_pixel() },
        );
        let mut samples =
            Samples::zeros(shown.map_or(self.planes[0].kind(), |shown| shown.kind), pixels * step);
        let pieces = samples.parts_mut(PIECE * step).zip((0..).step_by(PIECE));
        scheduler.map("join_planes", pieces, |(mut part, first)| {
            let mut run = [0.0; RUN];
            for ((start, len), sample) in runs(first, pixels).flat_map(|run| iter::repeat(run).zip(0..step)) {
                let (run, is_alpha) = (&mut run[..len], page.alpha == Some(sample));
                let colour = sample - usize::from(page.alpha.is_some_and(|alpha| alpha < sample));
                match shown {
                    _ if is_alpha => page.samples.load((first + start) * step + sample, step, run),
                    Some(_) => self.magnitudes(colour, first + start, run),
                    None => self.planes[colour].load(first + start, 1, run),
                }
                if let Some(Shown { white, gain, .. }) = shown {
                    let factor = white * if is_alpha { page.white.recip() } else { gain };
                    run.iter_mut().for_each(|value| *value *= factor);
                }
                part.store(start * step + sample, step, run);
            }
        })?;
        page.samples = samples;
        if let Some(shown) = shown {
            (page.complex, page.white) = (false, shown.white);
        }
        Ok(())
    }
}
