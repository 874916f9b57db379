//! A transform in f64 that follows the definition, and checks of the FFT against it.

#![allow(dead_code, reason = "each test program uses its own part of this")]

use std::f64::consts::TAU;
use std::marker::PhantomData;

use bytemuck::cast_slice;
use cerium::fft::{Complex, Complex32, Filter, Mask, Real, Transform};
use cerium::{Buffer, Call, Data, Number, On, Scheduler};

pub type Exact = num_complex::Complex64;

pub fn noise(len: usize, seed: u64) -> Vec<f32> {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..len).map(|_| random.f32() - 0.5).collect()
}

pub fn complex_noise(len: usize, seed: u64) -> Vec<Complex32> {
    cast_slice(&noise(2 * len, seed)).to_vec()
}

/// A real or a complex number of either precision.
pub trait Value: Data {
    fn exact(self) -> Exact;
    fn nearest(exact: Exact) -> Self;
}

macro_rules! real_values {
    ($($real:ty),*) => {$(
        impl Value for $real {
            fn exact(self) -> Exact {
                self.cast::<f64>().into()
            }

            fn nearest(exact: Exact) -> Self {
                exact.re.cast()
            }
        }
    )*};
}
real_values!(f32, f64);

impl<T: Real> Value for Complex<T> {
    fn exact(self) -> Exact {
        Exact::new(self.re.cast(), self.im.cast())
    }

    fn nearest(exact: Exact) -> Self {
        Self::new(exact.re.cast(), exact.im.cast())
    }
}

pub fn widen<V: Value>(values: &[V]) -> Vec<Exact> {
    values.iter().map(|value| value.exact()).collect()
}

/// Noise in all the bits of its precision.
fn values<V: Value>(len: usize, seed: u64) -> Vec<V> {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..len).map(|_| V::nearest(Exact::new(random.f64() - 0.5, random.f64() - 0.5))).collect()
}

/// A precision, a shape of frame and a choice of axes. A pair of numbers is the width and height of a picture of `f32`.
pub trait Case: Copy {
    type Real: Real + Value;

    fn shape(self) -> Vec<usize>;
    fn axes(self) -> &'static [usize];

    fn len(self) -> usize {
        self.shape().iter().product()
    }

    /// The documented accuracy of a transform.
    fn accuracy(self) -> f64 {
        match size_of::<Self::Real>() {
            4 if self.len().is_power_of_two() => 1e-6,
            4 => 2e-6,
            _ => 1e-14,
        }
    }

    fn name(self) -> String {
        format!("{:?} along {:?} in {}", self.shape(), self.axes(), std::any::type_name::<Self::Real>())
    }

    /// The length of an axis, and the distance between neighbours along it.
    fn line(self, axis: usize) -> [usize; 2] {
        [self.shape()[axis], self.shape()[axis + 1..].iter().product()]
    }
}

impl Case for [usize; 2] {
    type Real = f32;

    fn shape(self) -> Vec<usize> {
        vec![self[1], self[0]]
    }

    fn axes(self) -> &'static [usize] {
        &[0, 1]
    }
}

#[derive(Clone, Copy)]
pub struct Along<T>(&'static [usize], &'static [usize], PhantomData<T>);

pub fn along<T>(shape: &'static [usize], axes: &'static [usize]) -> Along<T> {
    Along(shape, axes, PhantomData)
}

impl<T: Real + Value> Case for Along<T> {
    type Real = T;

    fn shape(self) -> Vec<usize> {
        self.0.into()
    }

    fn axes(self) -> &'static [usize] {
        self.1
    }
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
fn dft_along(values: &[Exact], case: impl Case, sign: f64) -> Vec<Exact> {
    let mut result = values.to_vec();
    for [len, stride] in case.axes().iter().map(|&axis| case.line(axis)) {
        let scale = if sign > 0.0 { 1.0 / len as f64 } else { 1.0 };
        let (roots, mut line) = (roots(len, sign), vec![Exact::ZERO; len]);
        for matrix in result.chunks_mut(len * stride) {
            for x in 0..stride {
                dft(&matrix[x..], stride, &roots, &mut line);
                matrix[x..]
                    .iter_mut()
                    .step_by(stride)
                    .zip(&line)
                    .for_each(|(value, new)| *value = new * scale);
            }
        }
    }
    result
}

pub fn filtered(values: &[Exact], case: impl Case, gains: &[Exact]) -> Vec<Exact> {
    let product: Vec<_> =
        dft_along(values, case, -1.0).iter().zip(gains.iter().cycle()).map(|(a, b)| a * b).collect();
    dft_along(&product, case, 1.0)
}

/// 1 for the bins inside `outer` and not inside `inner`.
pub fn ring(case: impl Case, inner: usize, outer: usize) -> Vec<Exact> {
    let lines = Vec::from_iter(case.axes().iter().map(|&axis| case.line(axis)));
    let sides = || lines.iter().map(|[len, _]| len);
    let (points, longest): (usize, _) = (sides().product(), sides().max().unwrap());
    let inside = |bin: usize, radius: usize| {
        let term = |&[len, stride]: &[usize; 2]| {
            ((bin / stride % len).min(len - bin / stride % len) * points / len).pow(2)
        };
        (lines.iter().map(term).sum::<usize>() as u128)
            < (radius as u128 * (points / longest) as u128).saturating_pow(2)
    };
    (0..case.len()).map(|bin| f64::from(inside(bin, outer) && !inside(bin, inner)).into()).collect()
}

pub fn length(values: &[Exact]) -> f64 {
    values.iter().map(Exact::norm_sqr).sum::<f64>().sqrt()
}

#[track_caller]
pub fn assert_within(found: &[impl Value], expected: &[Exact], allowed: f64, case: &str) {
    assert_eq!(found.len(), expected.len(), "{case}");
    let error = length(&widen(found).iter().zip(expected).map(|(a, b)| a - b).collect::<Vec<_>>());
    assert!(error <= allowed, "{case}: the error is {error:e}, and {allowed:e} is allowed");
}

/// Holds a transform to the documented accuracy.
#[track_caller]
fn assert_accurate(found: &[impl Value], expected: &[Exact], case: impl Case, name: &str) {
    assert_within(found, expected, case.accuracy() * length(expected), &format!("{name} {}", case.name()));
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
        A: Data,
        B: Value,
    {
        let (source, output) =
            (self.0.buffer(input.to_vec()), self.0.buffer(vec![B::nearest(f64::NAN.into()); len]));
        self.0.spawn(call(&source, &output).on(self.1)).unwrap().wait().unwrap();
        assert!(cast_slice::<A, u8>(&source.to_vec().unwrap()) == cast_slice::<A, u8>(input));
        output.to_vec().unwrap()
    }

    pub fn in_place<A: Data>(&self, input: &[A], call: impl for<'a> Fn(&'a Buffer<A>) -> Call<'a>) -> Vec<A> {
        let data = self.0.buffer(input.to_vec());
        self.0.spawn(call(&data).on(self.1)).unwrap().wait().unwrap();
        data.to_vec().unwrap()
    }

    pub fn check_transforms(&self, case: impl Case, frames: usize) {
        self.check_complex_transforms(case, frames);
        self.check_real_transforms(case, frames);
    }

    pub fn check_complex_transforms<C: Case>(&self, case: C, frames: usize) {
        let (plan, len) = (transform(case), case.len() * frames);
        let x = values::<Complex<C::Real>>(len, 1);
        let (forward, inverse) = (dft_along(&widen(&x), case, -1.0), dft_along(&widen(&x), case, 1.0));
        assert_accurate(&self.apart(&x, len, |x, y| plan.forward(x, y)), &forward, case, "forward");
        assert_accurate(&self.in_place(&x, |x| plan.forward_in_place(x)), &forward, case, "forward in place");
        assert_accurate(&self.apart(&x, len, |x, y| plan.inverse(x, y)), &inverse, case, "inverse");
        assert_accurate(&self.in_place(&x, |x| plan.inverse_in_place(x)), &inverse, case, "inverse in place");
    }

    pub fn check_real_transforms<C: Case>(&self, case: C, frames: usize) {
        let (plan, len, [side, stride]) =
            (transform(case), case.len() * frames, case.line(*case.axes().last().unwrap()));
        let (real, kept) = (values::<C::Real>(len, 2), (side / 2 + 1) * stride);
        let whole = dft_along(&widen(&real), case, -1.0);
        let half: Vec<_> = whole.chunks(side * stride).flat_map(|matrix| &matrix[..kept]).copied().collect();
        assert_accurate(&self.apart(&real, half.len(), |x, y| plan.forward_real(x, y)), &half, case, "real");

        // Any half spectrum, even one that no real picture has, stands for the real part of this.
        let half = values::<Complex<C::Real>>(half.len(), 3);
        let weight = |at: usize| if at < stride || at / stride * 2 == side { 1.0 } else { 2.0 };
        let complete = |matrix: &[Exact]| {
            Vec::from_iter(
                (0..side * stride).map(|at| matrix.get(at).map_or(Exact::ZERO, |z| z * weight(at))),
            )
        };
        let whole = Vec::from_iter(widen(&half).chunks(kept).flat_map(complete));
        let found = self.apart(&half, len, |x, y| plan.inverse_real(x, y));
        assert_accurate(&found, &real_parts(dft_along(&whole, case, 1.0)), case, "inverse real");
    }

    pub fn check_filter(&self, case: impl Case, frames: usize, mask: Mask, gains: &[Exact]) {
        self.check_complex_filter(case, frames, mask.clone(), gains);
        self.check_real_filter(case, frames, mask, gains);
    }

    pub fn check_complex_filter<C: Case>(&self, case: C, frames: usize, mask: Mask, gains: &[Exact]) {
        let (name, x) =
            (format!("{mask:?} {}", case.name()), values::<Complex<C::Real>>(case.len() * frames, 4));
        let filter = Filter::along(&case.shape(), case.axes(), mask).unwrap();
        let (expected, allowed) = (filtered(&widen(&x), case, gains), case.accuracy() * length(&widen(&x)));
        assert_within(&self.apart(&x, x.len(), |x, y| filter.apply(x, y)), &expected, allowed, &name);
        assert_within(&self.in_place(&x, |x| filter.apply_in_place(x)), &expected, allowed, &name);
    }

    pub fn check_real_filter<C: Case>(&self, case: C, frames: usize, mask: Mask, gains: &[Exact]) {
        let (name, x) = (format!("real {mask:?} {}", case.name()), values::<C::Real>(case.len() * frames, 5));
        let filter = Filter::along(&case.shape(), case.axes(), mask).unwrap();
        let (expected, allowed) =
            (real_parts(filtered(&widen(&x), case, gains)), case.accuracy() * length(&widen(&x)));
        assert_within(&self.apart(&x, x.len(), |x, y| filter.apply_real(x, y)), &expected, allowed, &name);
        assert_within(&self.in_place(&x, |x| filter.apply_real_in_place(x)), &expected, allowed, &name);
    }

    pub fn check_filters<C: Case>(&self, case: C, frames: usize) {
        let radius = case.axes().iter().map(|&axis| case.shape()[axis] / 8).fold(1, usize::max);
        self.check_filter(case, frames, Mask::band_pass(radius, 3 * radius), &ring(case, radius, 3 * radius));
        let gains = values::<Complex<C::Real>>(case.len(), 6);
        self.check_filter(case, frames, Mask::spectrum(gains.clone()), &widen(&gains));
    }

    /// The filters whose gains are in a buffer.
    pub fn check_filters_by_buffer<C: Case>(&self, case: C, frames: usize) {
        let (plan, len, name) = (transform(case), case.len() * frames, format!("gains for {}", case.name()));
        let gains = values::<Complex<C::Real>>(case.len(), 6);
        let (x, real) = (values::<Complex<C::Real>>(len, 4), values::<C::Real>(len, 5));
        let expected = filtered(&widen(&x), case, &widen(&gains));
        let expected_real = real_parts(filtered(&widen(&real), case, &widen(&gains)));
        let allowed = case.accuracy() * length(&widen(&x));
        let ([gains, x, y], real, out) = (
            [gains, x.clone(), x].map(|it| self.0.buffer(it)),
            self.0.buffer(real),
            self.0.zeros(len).unwrap(),
        );
        let calls = [
            plan.filter(&gains, &x, &y),
            plan.filter_in_place(&gains, &x),
            plan.filter_real(&gains, &real, &out),
            plan.filter_real_in_place(&gains, &real),
        ];
        calls.into_iter().for_each(|call| _ = self.0.spawn(call.on(self.1)).unwrap());
        [x, y].iter().for_each(|found| assert_within(&found.to_vec().unwrap(), &expected, allowed, &name));
        [real, out]
            .iter()
            .for_each(|found| assert_within(&found.to_vec().unwrap(), &expected_real, allowed, &name));
    }

    pub fn check_everything(&self, case: impl Case, frames: usize) {
        self.check_transforms(case, frames);
        self.check_filters(case, frames);
        self.check_filters_by_buffer(case, frames);
    }
}

fn transform<C: Case>(case: C) -> Transform<C::Real> {
    Transform::along(&case.shape(), case.axes()).unwrap()
}

fn real_parts(values: Vec<Exact>) -> Vec<Exact> {
    values.into_iter().map(|value| value.re.into()).collect()
}
