//! Fills the holes of rules. A rule that does not fit its place, for want of a variable, gives `None`.

use std::collections::HashMap;

use fastrand::Rng;

use crate::grammar::{self, Grammar};

#[derive(Clone)]
struct Variable {
    /// Any place, such as `(*r)` or `a[1]`; for an `exit`, the jump itself.
    text: String,
    kind: String,
    mutable: bool,
}

impl Variable {
    /// The name that the place is a part of.
    fn root(&self) -> &str {
        let mut words = self.text.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
        words.find(|word| !word.is_empty()).expect("a variable has a name")
    }
}

/// What the code in a hole may use.
#[derive(Clone)]
pub struct Scope {
    variables: Vec<Variable>,
    may_fail: bool,
    may_loop: bool,
    /// How many more levels of statements, and of expressions, may nest.
    statement_depth: u32,
    expression_depth: u32,
}

impl Scope {
    /// The depths keep a body near 25 lines. The compilers' time grows with that.
    pub fn new(may_fail: bool) -> Self {
        Self { variables: Vec::new(), may_fail, may_loop: true, statement_depth: 2, expression_depth: 2 }
    }

    /// For a body of a statement or two.
    pub fn light(may_fail: bool) -> Self {
        Self { may_loop: false, statement_depth: 0, expression_depth: 1, ..Self::new(may_fail) }
    }
}

/// The type that each of a rule's letters has been given.
pub type Letters = HashMap<String, String>;

pub struct Expander<'a> {
    grammar: &'a Grammar,
    random: Rng,
    names: usize,
}

impl<'a> Expander<'a> {
    pub fn new(grammar: &'a Grammar, random: Rng) -> Self {
        Self { grammar, random, names: 0 }
    }

    pub fn expand(&mut self, rule: &str, mut scope: Scope, mut letters: Letters) -> Option<String> {
        self.names += 1;
        // In a pattern, `@` has a space after it.
        let rule =
            rule.replace('@', &format!("v{}_", self.names)).replace(&format!("v{}_ ", self.names), "@ ");
        let mut code = String::new();
        for (index, part) in rule.split('`').enumerate() {
            if index % 2 == 0 {
                code += part;
            } else {
                code += &self.fill(part, &mut scope, &mut letters)?;
            }
        }
        Some(code)
    }

    fn fill(&mut self, hole: &str, scope: &mut Scope, letters: &mut Letters) -> Option<String> {
        if hole.contains('|') {
            let choices: Vec<&str> = hole.split('|').collect();
            return self.random.choice(choices).map(str::to_owned);
        }
        let (word, rest) = hole.split_once(' ').unwrap_or((hole, ""));
        let mut inner = scope.clone();
        match word {
            "type" => return Some(self.resolve(rest, scope, letters)),
            "literal" => {
                let number = self.resolve(rest, scope, letters);
                return Some(grammar::literal(&mut self.random, &number));
            }
            "name" | "place" | "borrow" => {
                let variable = self.variable(rest, word != "name", scope, letters)?;
                if word == "borrow" {
                    scope.variables.retain(|other| other.root() != variable.root());
                }
                return Some(variable.text);
            }
            "closure" => inner.variables.retain(|variable| !matches!(&*variable.kind, "exit" | "counter")),
            "pure" => inner.variables.retain(|variable| !variable.mutable),
            "safe" => inner.may_fail = false,
            _ => return self.code(hole, inner, letters),
        }
        self.fill(rest, &mut inner, letters)
    }

    /// Chooses a variable, and with it the type of a letter that has none yet.
    fn variable(
        &mut self,
        kind: &str,
        mutable: bool,
        scope: &Scope,
        letters: &mut Letters,
    ) -> Option<Variable> {
        let (prefix, last) = split_kind(kind);
        let allowed = match (letters.get(last), grammar::class_of_letter(last)) {
            (Some(known), _) => vec![known.as_str()],
            (None, Some(class)) => grammar::members(class),
            (None, None) => vec![last],
        };
        let fits = |variable: &&Variable| {
            let element = variable.kind.strip_prefix(prefix);
            (variable.mutable || !mutable) && element.is_some_and(|element| allowed.contains(&element))
        };
        let candidates: Vec<&Variable> = scope.variables.iter().filter(fits).collect();
        let chosen = self.random.choice(candidates)?.clone();
        letters.insert(last.to_owned(), split_kind(&chosen.kind).1.to_owned());
        Some(chosen)
    }

    /// Replaces a letter by its type. A new letter often takes a variable's type, so that variables get used.
    fn resolve(&mut self, kind: &str, scope: &Scope, letters: &mut Letters) -> String {
        let (prefix, last) = split_kind(kind);
        if let Some(class) = grammar::class_of_letter(last)
            && !letters.contains_key(last)
        {
            let like = if prefix.is_empty() { last.to_owned() } else { format!("Slice {last}") };
            if self.random.bool() || self.variable(&like, false, scope, letters).is_none() {
                let chosen = self.random.choice(grammar::members(class)).expect("a class has members");
                letters.insert(last.to_owned(), chosen.to_owned());
            }
        }
        format!("{prefix}{}", letters.get(last).map_or(last, String::as_str))
    }

    /// Adds variables, written as in `x: T, mut y: u8`.
    pub fn declare(&mut self, declarations: &str, mut scope: Scope, letters: &mut Letters) -> Scope {
        for declaration in declarations.split_terminator(", ") {
            let (text, kind) = declaration.split_once(": ").expect("a variable has a type");
            let kind = self.resolve(kind, &scope, letters);
            let mutable = text.starts_with("mut ");
            scope.variables.push(Variable {
                text: text.trim_start_matches("mut ").to_owned(),
                kind,
                mutable,
            });
        }
        scope
    }

    /// An expression or a block, with the variables that follow `with`.
    fn code(&mut self, hole: &str, scope: Scope, letters: &mut Letters) -> Option<String> {
        let (kind, declarations) = hole.split_once(" with ").unwrap_or((hole, ""));
        let known = scope.variables.len();
        let scope = self.declare(declarations, scope, letters);
        if kind != "block" {
            let kind = self.resolve(kind, &scope, letters);
            return self.expression(&kind, scope);
        }
        let mut lines = Vec::new();
        for _ in 0..self.random.u32(1..=2) {
            lines.push(self.statement(scope.clone())?);
        }
        let declared = scope.variables[known..].iter();
        lines.extend(declared.filter_map(|variable| grammar::observation(&variable.text, &variable.kind)));
        Some(lines.join("\n"))
    }

    fn statement(&mut self, mut scope: Scope) -> Option<String> {
        let is_leaf = scope.statement_depth == 0 || self.random.u8(..3) == 0;
        scope.statement_depth = scope.statement_depth.saturating_sub(1);
        self.apply_some_rule(if is_leaf { "leaf " } else { "" }, "statement", &scope)
    }

    fn expression(&mut self, kind: &str, mut scope: Scope) -> Option<String> {
        let (prefix, element) = split_kind(kind);
        if scope.expression_depth == 0 || self.random.u8(..3) == 0 {
            scope.expression_depth = 0;
            return self.apply_some_rule(&format!("leaf {prefix}"), element, &scope);
        }
        scope.expression_depth -= 1;
        Some(format!("({})", self.apply_some_rule(prefix, element, &scope)?))
    }

    fn apply_some_rule(&mut self, prefix: &str, kind: &str, scope: &Scope) -> Option<String> {
        let mut rules = self.grammar.rules(prefix, kind);
        rules.retain(|rule| (scope.may_fail || !rule.can_fail) && (scope.may_loop || !rule.can_loop()));
        self.random.shuffle(&mut rules);
        let letters = Letters::from([("T".to_owned(), kind.to_owned())]);
        rules.iter().find_map(|rule| self.expand(&rule.text, scope.clone(), letters.clone()))
    }
}

/// `"Slice u8"` gives `("Slice ", "u8")`, and `"u8"` gives `("", "u8")`.
fn split_kind(kind: &str) -> (&str, &str) {
    kind.split_at(kind.rfind(' ').map_or(0, |space| space + 1))
}
