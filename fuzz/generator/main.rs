//! Writes the random bodies whose numbers are in `CERIUM_BODIES`, such as `0..200`. A body's number is its seed.
//!
//! Bodies are the arms of a `match`, several to a task, since each program costs an OpenCL compiler most of a second.

mod expand;
mod grammar;
mod splits;

use std::ops::Range;
use std::path::Path;
use std::{env, fs};

use expand::{Expander, Letters, Scope};
use fastrand::Rng;
use grammar::Grammar;
use splits::{SPLITS, Split};

const BODIES_PER_TASK: u64 = 10;

/// A reduction's element, its operator, and an update that gives the same result in any order.
const REDUCTIONS: [(&str, &str, &str); 7] = [
    ("integer", "Sum", "totals[bin] = totals[bin].wrapping_add(digest as `type R`);"),
    ("u32", "Sum", "totals[bin] += (digest % 1000) as u32;"),
    ("float", "Sum", "totals[bin] += (digest % 1000) as `type R`;"),
    ("Triple", "Sum", "totals[bin][x % 3] += (digest % 7) as i16 - 3;"),
    ("Complex32", "Sum", "totals[bin] += Complex32::new((digest % 7) as f32, 1.0);"),
    ("number", "Min", "totals[bin] = totals[bin].min(digest as i64 as `type R`);"),
    ("number", "Max", "totals[bin] = totals[bin].max(digest as i64 as `type R`);"),
];

/// A device reduces up to 16 numbers in registers, and more in local memory. Oclgrind's is too small for 300.
const REDUCTION_LENGTHS: [usize; 4] = [1, 4, 17, 300];

const HELPER: &str = "#[cerium::kernel]
fn helper_NUMBER(first: `type H`, mut second: `type G`, list: &[`type L`], seen: &mut u64) -> `type G` {
let (mut digest, mut ticks) = (*seen, 0u32);
`block with ticks: counter, return second: exit`
*seen = mix(digest, u64::from(ticks));
`G`
}
";

const HELPER_VARIABLES: &str = "first: H, mut second: G, list: Slice L";
const BODY_VARIABLES: &str = "x: usize, y: usize, value: V, scalar: K, table: Slice L, grid: tile";

/// What the bodies of one task share.
struct Signature {
    split: &'static Split,
    /// How `output` and `digests` are used: the name of a `Mode`.
    mode: &'static str,
    /// The types of the scalar (K), the table (L), the input (V), the output (O) and the reduction (R).
    letters: Letters,
    operator: &'static str,
    update: &'static str,
    /// The length of the reduction, if there is one.
    totals: Option<usize>,
}

fn pick<T: Copy>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())]
}

impl Signature {
    fn new(task: u64) -> Self {
        let random = &mut Rng::with_seed(!task);
        let split = &SPLITS[task as usize % SPLITS.len()];
        let (reduced, operator, update) = REDUCTIONS[task as usize % REDUCTIONS.len()];
        let mut letters = Letters::new();
        for (letter, class) in [("K", "number"), ("L", "data"), ("V", "data"), ("O", "data"), ("R", reduced)]
        {
            letters.insert(
                letter.to_owned(),
                random.choice(grammar::members(class)).unwrap_or(class).to_owned(),
            );
        }
        let mode = if split.writes() { pick(random, &["Write", "Overwrite"]) } else { "Read" };
        let reduces = !split.writes() || random.bool();
        let totals = reduces.then(|| pick(random, &REDUCTION_LENGTHS));
        Self { split, mode, letters, operator, update, totals }
    }

    fn parameter(&self, mode: &str, element: &str) -> String {
        match (self.split.on_tiles, mode) {
            (false, "Read") => format!("&[{element}]"),
            (false, "Write") => format!("&mut [{element}]"),
            (false, _) => format!("Out<{element}>"),
            (true, "Read") => format!("Tile<{element}>"),
            (true, "Write") => format!("TileMut<{element}>"),
            (true, _) => format!("TileOut<{element}>"),
        }
    }

    fn header(&self, task: u64) -> String {
        let [scalar, table, input, output, total] = self.types();
        format!(
            "#[cerium::task({}, kernel)]\nfn task_{task}(body: u64, scalar: {scalar}, table: &[{table}], \
             grid: Tile<i16>, input: {}, mut output: {}, mut digests: {}, {}chunk: Chunk) {{\n",
            self.split.option(),
            self.parameter("Read", input),
            self.parameter(self.mode, output),
            self.parameter(self.mode, "u64"),
            self.totals
                .map_or(String::new(), |_| format!("mut totals: Reduce<{total}, {}>, ", self.operator)),
        )
    }

    fn types(&self) -> [&str; 5] {
        ["K", "L", "V", "O", "R"].map(|letter| self.letters[letter].as_str())
    }

    /// A body's helper, if it has one, and its arm.
    fn body(&self, grammar: &Grammar, number: u64) -> (String, String) {
        let mut random = Rng::with_seed(number);
        let (may_fail, is_light) = (random.bool(), self.split.is_light);
        let scope = if is_light { Scope::light(may_fail) } else { Scope::new(may_fail) };
        let has_helper = !is_light && random.u8(..4) == 0;
        let mut letters = self.letters.clone();
        for letter in ["G", "H"] {
            letters.insert(letter.to_owned(), pick(&mut random, &grammar::members("any")).to_owned());
        }

        let mut lines = vec!["let (mut digest, mut ticks) = (0u64, 0u32);".to_owned()];
        if self.mode == "Overwrite" {
            lines.push("*out = `O`;".to_owned());
        }
        let mut variables = "mut (*out): O, ticks: counter".to_owned();
        if is_light {
            variables += ", x: column, y: row";
        }
        if has_helper {
            lines.push("let mut helped = helper_NUMBER(`H`, `G`, table, &mut digest);".to_owned());
            variables += ", mut helped: G";
        }
        lines.push(format!("`block with {variables}`"));
        lines.push("*seen = mix(digest, u64::from(ticks));".to_owned());
        if self.totals.is_some() {
            // Some bodies can miss the reduction's last element.
            lines.push(format!(
                "let bin = digest as usize % (totals.len() + {});",
                u8::from(may_fail && random.u8(..8) == 0)
            ));
            lines.push(self.update.to_owned());
        }

        let loops = pick(&mut random, self.split.loops).replace("BODY", &lines.join("\n"));
        let mut expander = Expander::new(grammar, random);
        let mut expand = |rule: &str, variables| {
            let scope = expander.declare(variables, scope.clone(), &mut letters);
            let rule = rule.replace("NUMBER", &number.to_string());
            indent(&expander.expand(&rule, scope, letters.clone()).expect("some rule always fits"))
        };
        let helper = if has_helper { expand(HELPER, HELPER_VARIABLES) } else { String::new() };
        (helper, expand(&format!("NUMBER => {{\n{loops}\n}}"), BODY_VARIABLES))
    }
}

fn indent(code: &str) -> String {
    let (mut indented, mut level) = (String::new(), 0);
    for line in code.lines() {
        level -= usize::from(line.starts_with('}'));
        indented += &format!("{}{line}\n", "    ".repeat(level));
        level += usize::from(line.ends_with('{'));
    }
    indented
}

fn requested() -> Option<Range<u64>> {
    let text = env::var("CERIUM_BODIES").unwrap_or_else(|_| "0..2".to_owned());
    let (first, end) = text.split_once("..")?;
    Some(first.parse().ok()?..end.parse().ok()?).filter(|bodies| !bodies.is_empty())
}

fn main() -> std::io::Result<()> {
    println!("cargo::rerun-if-env-changed=CERIUM_BODIES");
    let numbers: Vec<u64> = requested().expect("CERIUM_BODIES must be a range, such as 0..200").collect();
    let grammar = Grammar::load();
    let (mut source, mut cases) = (String::new(), String::new());
    for numbers in numbers.chunk_by(|a, b| a / BODIES_PER_TASK == b / BODIES_PER_TASK) {
        let task = numbers[0] / BODIES_PER_TASK;
        let signature = Signature::new(task);
        let (helpers, arms): (String, String) =
            numbers.iter().map(|&number| signature.body(&grammar, number)).unzip();
        source += &format!("{helpers}{}match body {{\n{arms}_ => {{}}\n}}\n}}\n\n", signature.header(task));
        cases += &format!(
            "Case {{ number: {task}, bodies: &{numbers:?}, on_tiles: {}, in_order: {}, mode: Mode::{}, \
             part: {:?}, totals: {:?}, elements: [{}] }},\n",
            signature.split.on_tiles,
            signature.split.in_order,
            signature.mode,
            signature.split.part,
            signature.totals,
            signature.types().map(|name| format!("&Of::<{name}>::TYPE")).join(", "),
        );
    }
    source += &format!("pub const CASES: &[Case] = &[\n{cases}];\n");
    fs::write(Path::new(&env::var_os("OUT_DIR").expect("cargo sets OUT_DIR")).join("bodies.rs"), source)
}
