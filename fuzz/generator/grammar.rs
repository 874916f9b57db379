//! The types, and the rules that make code of each.
//!
//! A rule is Rust with holes in backquotes, and indented lines continue it. A heading such as `[integer]` or
//! `[Slice any]` names what the rules under it make, and `T` in them is that type or that element. Those under
//! `[leaf …]` end the recursion. A rule that starts with `!` can fail when it runs. `@name` is a fresh name.
//!
//! | Hole | Is filled with |
//! |---|---|
//! | `u8`, `T`, `Iter T` | an expression of that type. Other letters are [chosen](LETTERS) once for the rule |
//! | `block` | statements, and then code that adds the new variables to `digest` |
//! | `… with x: T, mut y: u8` | the same, with more variables in scope |
//! | `closure …`, `pure …`, `safe …` | the same, with no jump out of it, no mutable variable, or no failure |
//! | `name T`, `place T` | a variable, or a mutable one |
//! | `borrow T` | a mutable variable, which the rest of the rule cannot use |
//! | `type T`, `literal T` | the type's name, or a constant |
//! | `+\|-` | one of those texts |

use std::collections::HashMap;

use fastrand::Rng;

pub const SIGNED: [&str; 5] = ["i8", "i16", "i32", "i64", "isize"];
pub const UNSIGNED: [&str; 5] = ["u8", "u16", "u32", "u64", "usize"];
pub const FLOATS: [&str; 2] = ["f32", "f64"];
/// These are declared in `src/library.rs`.
const COMPOUND: [&str; 4] = ["f16", "Complex32", "Triple", "Particle"];

/// The class of types that each letter stands for.
const LETTERS: [(&str, &str); 7] = [
    ("A", "any"),
    ("B", "any"),
    ("N", "number"),
    ("I", "integer"),
    ("S", "signed"),
    ("U", "unsigned"),
    ("F", "float"),
];

pub fn class_of_letter(letter: &str) -> Option<&'static str> {
    LETTERS.iter().find(|(known, _)| *known == letter).map(|(_, class)| *class)
}

/// The types in a class. Floats are listed twice, since there are few of them.
pub fn members(class: &str) -> Vec<&'static str> {
    match class {
        "signed" => SIGNED.to_vec(),
        "unsigned" => UNSIGNED.to_vec(),
        "float" => FLOATS.to_vec(),
        "integer" => [SIGNED, UNSIGNED].concat(),
        "number" => [&members("integer")[..], &FLOATS, &FLOATS].concat(),
        "data" => [&members("number")[..], &COMPOUND].concat(),
        "any" => [&members("data")[..], &["bool"]].concat(),
        _ => Vec::new(),
    }
}

/// A constant of a number type: mostly small, and otherwise at some edge.
pub fn literal(random: &mut Rng, number: &str) -> String {
    let is_float = FLOATS.contains(&number);
    let sign = if !UNSIGNED.contains(&number) && random.u8(..3) == 0 { "-" } else { "" };
    let digits = match (is_float, random.u8(..8)) {
        (true, 0) => {
            let names = ["MAX", "MIN", "MIN_POSITIVE", "EPSILON", "INFINITY", "NEG_INFINITY", "NAN"];
            return format!("{number}::{}", names[random.usize(..names.len())]);
        }
        (false, 0) => return format!("{number}::{}", if random.bool() { "MIN" } else { "MAX" }),
        (true, 1 | 2) => format!("{:e}", random.f64() * 10f64.powi(random.i32(-40..38))),
        (true, _) => format!("{:?}", f64::from(random.u8(..20)) / 4.0),
        (false, 1 | 2) => (random.u64(..) >> (65 - number[1..].parse().unwrap_or(64))).to_string(),
        (false, _) => random.u8(..10).to_string(),
    };
    format!("({sign}{digits}{number})")
}

/// A statement that adds a variable to `digest`, if its type has values to add.
pub fn observation(variable: &str, kind: &str) -> Option<String> {
    if let Some(element) = kind.strip_prefix("Slice ") {
        return Some(format!("for &element in {variable}.iter() {{ {} }}", observation("element", element)?));
    }
    let bits = match kind {
        "f32" | "f64" => format!("bits({variable})"),
        "f16" => format!("bits({variable}.to_f32())"),
        "Complex32" => format!("mix(bits({variable}.re), bits({variable}.im))"),
        "Triple" => format!("{variable}.iter().fold(0, |sum, &lane| mix(sum, lane as u64))"),
        "Particle" => format!("{variable}.digest()"),
        _ if members("any").contains(&kind) => format!("{variable} as u64"),
        _ => return None,
    };
    Some(format!("digest = mix(digest, {bits});"))
}

pub struct Rule {
    pub text: String,
    pub can_fail: bool,
}

impl Rule {
    pub fn can_loop(&self) -> bool {
        ["`Iter", "`Slice", "borrow Slice", "loop", "for ", "pow(", "rotated(", "Random"]
            .iter()
            .any(|word| self.text.contains(word))
    }
}

/// The rules under each heading.
pub struct Grammar(HashMap<&'static str, Vec<Rule>>);

impl Grammar {
    pub fn load() -> Self {
        let files =
            [include_str!("expressions.txt"), include_str!("sequences.txt"), include_str!("statements.txt")];
        let mut sections: HashMap<_, Vec<Rule>> = HashMap::new();
        let mut heading = "";
        for line in files.into_iter().flat_map(str::lines) {
            if line.is_empty() || line.starts_with('#') {
                continue;
            }
            if line.starts_with('[') && !line.contains('`') {
                heading = line.trim_matches(['[', ']']);
                continue;
            }
            let rules = sections.entry(heading).or_default();
            if let Some(more) = line.strip_prefix("    ") {
                rules.last_mut().expect("an indented line continues a rule").text += &format!("\n{more}");
            } else {
                let text = line.trim_start_matches("! ").to_owned();
                rules.push(Rule { text, can_fail: line.starts_with("! ") });
            }
        }
        Self(sections)
    }

    /// The rules for `prefix` and a type, such as `"leaf Slice "` and `"u8"`, with those of the type's classes.
    pub fn rules(&self, prefix: &str, kind: &str) -> Vec<&Rule> {
        let classes = ["any", "number", "integer", "signed", "unsigned", "float"];
        let classes = classes.into_iter().filter(|class| members(class).contains(&kind));
        classes.chain([kind]).filter_map(|name| self.0.get(&*format!("{prefix}{name}"))).flatten().collect()
    }
}
