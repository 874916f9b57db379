//! A transform in f64 that follows the definition, and checks of the FFT against it.

#![allow(dead_code, reason = "each test program uses its own part of this")]

use std::f64::consts::TAU;

use bytemuck::cast_slice;
use cerium::fft::{Complex32, Filter, Mask, Transform, default_radius};
use cerium::{Buffer, Call, On, Scheduler};

pub type Exact = num_complex::Complex64;

pub fn noise(len: usize, seed: u64) -> Vec<f32> {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..len).map(|_| random.f32() - 0.5).collect()
}

pub fn complex_noise(len: usize, seed: u64) -> Vec<Complex32> {
    cast_slice(&noise(2 * len, seed)).to_vec()
}

pub fn widen<T: Copy + Into<Complex32>>(values: &[T]) -> Vec<Exact> {
    values
        .iter()
        .map(|&value| value.into())
        .map(|value| Exact::new(value.re.into(), value.im.into()))
        .collect()
}

/// The sum of the definition over each `stride`th value, split once for each prime factor.
fn dft(values: &[Exact], stride: usize, roots: &[Exact], sums: &mut [Exact]) {
    let n = sums.len();
    let Some(factor) = (2..n + 1).find(|factor| n.is_multiple_of(*factor)) else {
        return sums[0] = values[0];
    };
    let (len, step, mut parts) = (n / factor, roots.len() / n, vec![Exact::ZERO; n]);
    sums.fill(Exact::ZERO);
    for (j, part) in parts.chunks_mut(len).enumerate() {
        dft(&values[j * stride..], stride * factor, roots, part);
        for (k, sum) in sums.iter_mut().enumerate() {
            // Spelled out, since `Exact`'s operators are slow in a debug build.
            let (a, b) = (part[k % len], roots[j * k % n * step]);
            (sum.re, sum.im) = (sum.re + a.re * b.re - a.im * b.im, sum.im + a.re * b.im + a.im * b.re);
        }
    }
}

/// e^(`sign` 2πik/n) for each k.
pub fn roots(n: usize, sign: f64) -> Vec<Exact> {
    (0..n).map(|k| Exact::cis(sign * TAU * k as f64 / n as f64)).collect()
}

/// The transform of each frame; the inverse if `sign` is 1.
fn dft2(values: &[Exact], [width, height]: [usize; 2], sign: f64) -> Vec<Exact> {
    let scale = if sign > 0.0 { 1.0 / (width * height) as f64 } else { 1.0 };
    let (across, down) = (roots(width, sign), roots(height, sign));
    let (mut result, mut column) = (values.to_vec(), vec![Exact::ZERO; height]);
    for (row, sums) in values.chunks(width).zip(result.chunks_mut(width)) {
        dft(row, 1, &across, sums);
    }
    for frame in result.chunks_mut(width * height) {
        for x in 0..width {
            dft(&frame[x..], width, &down, &mut column);
            frame[x..].iter_mut().step_by(width).zip(&column).for_each(|(value, new)| *value = new * scale);
        }
    }
    result
}

pub fn filtered(values: &[Exact], size: [usize; 2], gains: &[Exact]) -> Vec<Exact> {
    let product: Vec<_> =
        dft2(values, size, -1.0).iter().zip(gains.iter().cycle()).map(|(a, b)| a * b).collect();
    dft2(&product, size, 1.0)
}

/// 1 for the bins inside `outer` and not inside `inner`.
pub fn ring([width, height]: [usize; 2], inner: usize, outer: usize) -> Vec<Exact> {
    let inside = |bin: usize, radius: usize| {
        let (u, v) = (bin % width, bin / width);
        let distance = (u.min(width - u) * height).pow(2) + (v.min(height - v) * width).pow(2);
        (distance as u128) < (radius as u128 * width.min(height) as u128).saturating_pow(2)
    };
    (0..width * height).map(|bin| f64::from(inside(bin, outer) && !inside(bin, inner)).into()).collect()
}

pub fn length(values: &[Exact]) -> f64 {
    values.iter().map(Exact::norm_sqr).sum::<f64>().sqrt()
}

#[track_caller]
pub fn assert_within<T: Copy + Into<Complex32>>(found: &[T], expected: &[Exact], allowed: f64, case: &str) {
    assert_eq!(found.len(), expected.len(), "{case}");
    let error = length(&widen(found).iter().zip(expected).map(|(a, b)| a - b).collect::<Vec<_>>());
    assert!(error <= allowed, "{case}: the error is {error:e}, and {allowed:e} is allowed");
}

/// Holds a transform to the documented accuracy.
#[track_caller]
fn assert_accurate<T: Copy + Into<Complex32>>(found: &[T], expected: &[Exact], size: [usize; 2], name: &str) {
    let relative = if (size[0] * size[1]).is_power_of_two() { 1e-6 } else { 2e-6 };
    assert_within(found, expected, relative * length(expected), &format!("{name} {size:?}"));
}

/// Runs calls in one place.
pub struct Place(pub Scheduler, pub On);

impl Place {
    /// The output of a call that starts with NaN there. The input must stay as it was.
    pub fn apart<A, B>(
        &self,
        input: &[A],
        len: usize,
        call: impl for<'a> Fn(&'a Buffer<A>, &'a Buffer<B>) -> Call<'a>,
    ) -> Vec<B>
    where
        A: cerium::Data,
        B: cerium::Data + From<f32>,
    {
        let (source, output) = (self.0.buffer(input.to_vec()), self.0.buffer(vec![B::from(f32::NAN); len]));
        self.0.spawn(call(&source, &output).on(self.1)).unwrap().wait().unwrap();
        assert!(cast_slice::<A, u8>(&source.to_vec().unwrap()) == cast_slice::<A, u8>(input));
        output.to_vec().unwrap()
    }

    pub fn in_place<A: cerium::Data>(
        &self,
        input: &[A],
        call: impl for<'a> Fn(&'a Buffer<A>) -> Call<'a>,
    ) -> Vec<A> {
        let data = self.0.buffer(input.to_vec());
        self.0.spawn(call(&data).on(self.1)).unwrap().wait().unwrap();
        data.to_vec().unwrap()
    }

    pub fn check_transforms(&self, size: [usize; 2], frames: usize) {
        self.check_complex_transforms(size, frames);
        self.check_real_transforms(size, frames);
    }

    pub fn check_complex_transforms(&self, size @ [width, height]: [usize; 2], frames: usize) {
        let (plan, len) = (Transform::new(width, height).unwrap(), width * height * frames);
        let x = complex_noise(len, 1);
        let (forward, inverse) = (dft2(&widen(&x), size, -1.0), dft2(&widen(&x), size, 1.0));
        assert_accurate(&self.apart(&x, len, |x, y| plan.forward(x, y)), &forward, size, "forward");
        assert_accurate(&self.in_place(&x, |x| plan.forward_in_place(x)), &forward, size, "forward in place");
        assert_accurate(&self.apart(&x, len, |x, y| plan.inverse(x, y)), &inverse, size, "inverse");
        assert_accurate(&self.in_place(&x, |x| plan.inverse_in_place(x)), &inverse, size, "inverse in place");
    }

    pub fn check_real_transforms(&self, size @ [width, height]: [usize; 2], frames: usize) {
        let (plan, len) = (Transform::new(width, height).unwrap(), width * height * frames);
        let real = noise(len, 2);
        let whole = dft2(&widen(&real), size, -1.0);
        let half: Vec<_> = whole.chunks(width).flat_map(|row| &row[..width / 2 + 1]).copied().collect();
        assert_accurate(&self.apart(&real, half.len(), |x, y| plan.forward_real(x, y)), &half, size, "real");

        // Any half spectrum, even one that no real picture has, stands for the real part of this.
        let half = complex_noise(half.len(), 3);
        let weight = |u: usize| if u == 0 || 2 * u == width { 1.0 } else { 2.0 };
        let complete =
            |row: &[Exact]| (0..width).map(|u| row.get(u).map_or(Exact::ZERO, |z| z * weight(u))).collect();
        let whole = widen(&half).chunks(width / 2 + 1).map(complete).collect::<Vec<Vec<_>>>().concat();
        let found = self.apart(&half, len, |x, y| plan.inverse_real(x, y));
        assert_accurate(&found, &real_parts(dft2(&whole, size, 1.0)), size, "inverse real");
    }

    pub fn check_filter(&self, size: [usize; 2], frames: usize, mask: Mask, gains: &[Exact]) {
        self.check_complex_filter(size, frames, mask.clone(), gains);
        self.check_real_filter(size, frames, mask, gains);
    }

    pub fn check_complex_filter(
        &self,
        size @ [width, height]: [usize; 2],
        frames: usize,
        mask: Mask,
        gains: &[Exact],
    ) {
        let (case, x) = (format!("{mask:?} {size:?} × {frames}"), complex_noise(width * height * frames, 4));
        let filter = Filter::new(width, height, mask).unwrap();
        let (expected, allowed) = (filtered(&widen(&x), size, gains), 2e-6 * length(&widen(&x)));
        assert_within(&self.apart(&x, x.len(), |x, y| filter.apply(x, y)), &expected, allowed, &case);
        assert_within(&self.in_place(&x, |x| filter.apply_in_place(x)), &expected, allowed, &case);
    }

    pub fn check_real_filter(
        &self,
        size @ [width, height]: [usize; 2],
        frames: usize,
        mask: Mask,
        gains: &[Exact],
    ) {
        let (case, x) = (format!("real {mask:?} {size:?} × {frames}"), noise(width * height * frames, 5));
        let filter = Filter::new(width, height, mask).unwrap();
        let (expected, allowed) = (real_parts(filtered(&widen(&x), size, gains)), 2e-6 * length(&widen(&x)));
        assert_within(&self.apart(&x, x.len(), |x, y| filter.apply_real(x, y)), &expected, allowed, &case);
        assert_within(&self.in_place(&x, |x| filter.apply_real_in_place(x)), &expected, allowed, &case);
    }

    pub fn check_filters(&self, size @ [width, height]: [usize; 2], frames: usize) {
        let (radius, gains) = (default_radius(width, height), complex_noise(width * height, 6));
        self.check_filter(size, frames, Mask::band_pass(radius, 3 * radius), &ring(size, radius, 3 * radius));
        self.check_filter(size, frames, Mask::spectrum(gains.clone()), &widen(&gains));
    }
}

fn real_parts(values: Vec<Exact>) -> Vec<Exact> {
    values.into_iter().map(|value| value.re.into()).collect()
}
