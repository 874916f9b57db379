//! Time as a function of size, from a few noisy samples.

/// The samples that are kept. Their median ignores two outliers, and follows a real change after three.
pub(super) const KEPT_SAMPLES: u32 = 5;
/// A shorter time may be mostly latency (waking workers takes up to 0.1 ms), and so says little of larger sizes.
const STEADY: f64 = 1e-3;

/// The latest samples of one time, in seconds.
#[derive(Clone, Copy, Default)]
pub(super) struct Samples {
    samples: [f32; KEPT_SAMPLES as usize],
    len: u32,
    median: f32,
}

impl Samples {
    pub fn add(&mut self, seconds: f64) {
        self.samples.rotate_right(1);
        self.samples[0] = seconds as f32;
        self.len = KEPT_SAMPLES.min(self.len + 1);
        let mut sorted = self.samples;
        sorted[..self.len as usize].sort_unstable_by(f32::total_cmp);
        // The lower of two, since a disturbance only ever adds time.
        self.median = sorted[(self.len as usize - 1) / 2];
    }

    fn fastest(&self) -> f64 {
        self.samples[..self.len as usize].iter().copied().fold(f32::INFINITY, f32::min).into()
    }

    pub fn len(&self) -> u32 {
        self.len
    }

    pub fn median(&self) -> Option<f64> {
        (self.len > 0).then_some(self.median.into())
    }
}

/// Whether a time that comes from outside can be one.
pub(super) fn is_plausible(seconds: f64) -> bool {
    (0.0..1e9).contains(&seconds)
}

/// Sizes that are alike enough to share their samples: half an octave.
pub(super) fn class_of(size: f64) -> i16 {
    (2.0 * size.log2()).round() as i16
}

/// The samples of one class, scaled to one size in it.
#[derive(Clone, Copy)]
pub(super) struct Point {
    pub size: f64,
    pub times: Samples,
    /// The number of workers that the task keeps busy.
    pub width: u32,
    class: i16,
}

impl Point {
    pub fn seconds(&self) -> f64 {
        self.times.median.into()
    }

    fn scaled_to(&self, size: f64) -> f64 {
        self.seconds() * size / self.size
    }
}

/// What a curve says of one size.
#[derive(Clone, Copy)]
pub(super) struct Prediction {
    pub seconds: f64,
    /// The shortest of the kept samples within a factor of two of the size, scaled to it. A bad spell does not hide it.
    pub fastest: f64,
    /// What the time can hardly be less than.
    pub lower_bound: f64,
    pub width: u32,
    /// How many samples there are within a factor of two of the size.
    pub samples: u32,
}

/// Points in order of size.
#[derive(Clone, Default)]
pub(super) struct Curve(Vec<Point>);

impl Curve {
    #[cfg(feature = "disk-cache")]
    pub fn points(&self) -> &[Point] {
        &self.0
    }

    /// `size` is finite and at least 1.
    pub fn add(&mut self, size: f64, seconds: f64, width: u32) {
        let class = class_of(size);
        let at = self.0.binary_search_by_key(&class, |point| point.class).unwrap_or_else(|at| {
            self.0.insert(at, Point { size, times: Samples::default(), width, class });
            at
        });
        let point = &mut self.0[at];
        point.times.add(seconds * point.size / size);
        point.width = width;
    }

    /// Between two points the time is a latency plus a rate. Beyond the last, it is in proportion to the size.
    pub fn predict(&self, size: f64) -> Option<Prediction> {
        let at = self.0.partition_point(|point| point.size <= size);
        let (below, above) = (self.0[..at].last(), self.0.get(at));
        let distance = |point: &Point| (point.size / size).max(size / point.size);
        let nearest = below.into_iter().chain(above).min_by(|a, b| distance(a).total_cmp(&distance(b)))?;
        let seconds = match (below, above) {
            (Some(low), Some(high)) => {
                low.seconds() + (high.seconds() - low.seconds()) * (size - low.size) / (high.size - low.size)
            }
            _ => nearest.scaled_to(size),
        };
        let confirmed = |point: &&Point| point.times.len() > 1;
        let from_below = below.filter(confirmed).map_or(0.0, |low| match low.seconds() {
            seconds if seconds < STEADY => seconds,
            seconds => seconds.max(low.scaled_to(size) / 4.0),
        });
        let lower_bound = from_below.max(above.filter(confirmed).map_or(0.0, |high| high.scaled_to(size)));
        let near = below.into_iter().chain(above).filter(|point| distance(point) < 2.0);
        let samples = near.clone().map(|point| point.times.len()).max().unwrap_or(0);
        let fastest =
            near.map(|point| point.times.fastest() * size / point.size).fold(f64::INFINITY, f64::min);
        Some(Prediction {
            seconds,
            fastest,
            lower_bound: lower_bound.min(seconds),
            width: nearest.width,
            samples,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_close(value: f64, expected: f64) -> bool {
        (value / expected - 1.0).abs() < 1e-5
    }

    #[test]
    fn the_median_ignores_two_outliers_and_follows_a_change() {
        let mut window = Samples::default();
        assert_eq!(window.median(), None);
        let medians = [500.0, 1.0, 1.0, 1.0, 1.0, 8.0, 8.0, 8.0].map(|sample| {
            window.add(sample);
            window.median().unwrap()
        });
        assert_eq!(medians, [500.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 8.0]);
    }

    #[test]
    fn two_sizes_give_the_latency_and_the_rate_between_them() {
        let (mut curve, time) = (Curve::default(), |bytes: f64| 1e-5 + bytes / 1e10);
        [1e7, 1e3, 1e7].into_iter().for_each(|bytes| curve.add(bytes, time(bytes), 1));
        for bytes in [1e3, 4e4, 3e6, 1e7] {
            assert!(is_close(curve.predict(bytes).unwrap().seconds, time(bytes)), "{bytes}");
        }
        assert!(is_close(curve.predict(1e9).unwrap().seconds, 100.0 * time(1e7)));
        assert_eq!([1e3, 4e4, 1.5e7, 1e9].map(|bytes| curve.predict(bytes).unwrap().samples), [1, 0, 2, 0]);
    }

    #[test]
    fn one_sample_or_a_short_time_rules_little_out() {
        let mut curve = Curve::default();
        curve.add(100.0, 2e-5, 1);
        assert_eq!(curve.predict(1e6).unwrap().lower_bound, 0.0);
        curve.add(100.0, 2e-5, 1);
        assert!(is_close(curve.predict(1e6).unwrap().lower_bound, 2e-5));
    }
}
