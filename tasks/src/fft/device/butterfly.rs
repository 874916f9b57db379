//! Writes the small transforms that a work-item does in its registers.

use std::f64::consts::TAU;

use super::geometry::prime_factors;

/// The OpenCL function `dft<radix>`, a forward transform of `radix` values in place.
pub(super) fn function(radix: usize) -> String {
    let mut body = Statements::default();
    let inputs: Vec<_> = (0..radix).map(|k| body.bind(format!("v[{k}]"))).collect();
    let outputs = body.transform(&inputs);
    let stores: String =
        outputs.iter().enumerate().map(|(k, value)| format!("v[{k}] = {value};\n")).collect();
    format!("INLINE void dft{radix}(real2 *v) {{\n{}{stores}}}\n", body.statements.concat())
}

#[derive(Default)]
struct Statements {
    statements: Vec<String>,
}

impl Statements {
    fn bind(&mut self, expression: String) -> String {
        let name = format!("a{}", self.statements.len());
        self.statements.push(format!("const real2 {name} = {expression};\n"));
        name
    }

    fn transform(&mut self, x: &[String]) -> Vec<String> {
        let n = x.len();
        match prime_factors(n)[..] {
            [] => x.to_vec(),
            [2] => ["+", "-"].map(|sign| self.bind(format!("{} {sign} {}", x[0], x[1]))).to_vec(),
            [_] => self.odd_prime(x),
            [.., 2] if n > 4 => self.composite(x, 4, false),
            [smallest, ref others @ ..] => {
                let power = smallest.pow(1 + others.iter().filter(|&&p| p == smallest).count() as u32);
                if power < n { self.composite(x, power, true) } else { self.composite(x, smallest, false) }
            }
        }
    }

    /// Outputs k and n − k share their cosine and sine sums.
    fn odd_prime(&mut self, x: &[String]) -> Vec<String> {
        let n = x.len();
        let [sums, differences] = ["+", "-"].map(|sign| {
            (1..=n / 2).map(|j| self.bind(format!("{} {sign} {}", x[j], x[n - j]))).collect::<Vec<_>>()
        });
        let mut outputs = vec![self.bind(format!("{} + {}", x[0], sums.join(" + "))); n];
        for k in 1..=n / 2 {
            let weighted = |terms: &[String], weight: fn(f64) -> f64| {
                let term =
                    |(term, j)| format!("{term} * REAL({:?})", weight(TAU * (j * k % n) as f64 / n as f64));
                terms.iter().zip(1usize..).map(term).collect::<Vec<_>>().join(" + ")
            };
            let even = self.bind(format!("{} + {}", x[0], weighted(&sums, f64::cos)));
            let odd = self.bind(format!("times_i({})", weighted(&differences, f64::sin)));
            outputs[k] = self.bind(format!("{even} - {odd}"));
            outputs[n - k] = self.bind(format!("{even} + {odd}"));
        }
        outputs
    }

    /// Transforms of length `p`, then of n / `p`. Coprime lengths need no twiddles between them (Good–Thomas).
    fn composite(&mut self, x: &[String], p: usize, coprime: bool) -> Vec<String> {
        let (n, q) = (x.len(), x.len() / p);
        let step = if coprime { p } else { 1 };
        let inner: Vec<_> = (0..q)
            .map(|j| self.transform(&(0..p).map(|i| x[(i * q + j * step) % n].clone()).collect::<Vec<_>>()))
            .collect();
        let outer: Vec<_> = (0..p)
            .map(|i| {
                let turns = |j| if coprime { 0 } else { i * j };
                let turned: Vec<_> = (0..q).map(|j| self.rotate(&inner[j][i], turns(j), n)).collect();
                self.transform(&turned)
            })
            .collect();
        (0..n).map(|k| outer[k % p][if coprime { k % q } else { k / p }].clone()).collect()
    }

    /// `value` × e^(−2πi·k/n).
    fn rotate(&mut self, value: &str, k: usize, n: usize) -> String {
        let (sin, cos) = (-TAU * k as f64 / n as f64).sin_cos();
        if k == 0 {
            value.to_owned()
        } else if 4 * k == n {
            self.bind(format!("-times_i({value})"))
        } else {
            // The outer product fuses with the additions that follow.
            self.bind(format!("({value} + times_i({value}) * REAL({:?})) * REAL({cos:?})", sin / cos))
        }
    }
}
