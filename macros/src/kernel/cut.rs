//! Refuses the adaptors whose meaning depends on where an argument that is split by elements happens to be cut.

use syn::{Expr, Ident, Result};

use super::expression::bare;
use super::{Describer, refuse};

/// How a value depends on the cut.
#[derive(Clone, Default)]
pub enum Cut {
    #[default]
    Whole,
    /// It starts and ends where this argument is cut.
    Sequence {
        argument: Ident,
        item: Box<Cut>,
    },
    Pair(Box<[Cut; 2]>),
}

impl Cut {
    /// An argument that is split by elements. The rows of a tile or a brick are cut too.
    pub fn of(argument: &Ident, has_rows: bool) -> Self {
        let item = if has_rows { Self::of(argument, false) } else { Self::Whole };
        Self::Sequence { argument: argument.clone(), item: item.into() }
    }

    pub(super) fn item(&self) -> Self {
        if let Self::Sequence { item, .. } = self { Self::clone(item) } else { Self::Whole }
    }

    pub(super) fn field(&self, index: usize) -> Self {
        if let Self::Pair(pair) = self { pair.get(index).cloned().unwrap_or_default() } else { Self::Whole }
    }

    fn with_item(self, item: Self) -> Self {
        if let Self::Sequence { argument, .. } = self {
            Self::Sequence { argument, item: item.into() }
        } else {
            self
        }
    }

    pub(super) fn allow(&self, method: &Ident) -> Result<()> {
        let Self::Sequence { argument, .. } = self else { return Ok(()) };
        let name = method.to_string();
        let depends = matches!(
            name.trim_end_matches("_mut"),
            "chunks"
                | "chunks_exact"
                | "first"
                | "last"
                | "rev"
                | "skip"
                | "skip_while"
                | "split_at"
                | "step_by"
                | "take"
                | "take_while"
                | "windows"
        );
        if !depends {
            return Ok(());
        }
        let remedy =
            format!("split by `chunks({argument}, n)`, or pass it whole and index it through a `Chunk`");
        refuse(
            method,
            &format!(
                "`{name}` depends on where `{argument}` is cut, which differs between workers; {remedy}"
            ),
        )
    }
}

impl Describer {
    pub(super) fn cut(&self, expression: &Expr) -> Cut {
        match bare(expression) {
            Expr::Reference(reference) => self.cut(&reference.expr),
            Expr::Unary(unary) => self.cut(&unary.expr),
            Expr::Index(index) if matches!(bare(&index.index), Expr::Range(_)) => self.cut(&index.expr),
            Expr::MethodCall(call) => {
                let receiver = self.cut(&call.receiver);
                match (call.method.to_string().trim_end_matches("_mut"), call.args.first()) {
                    (
                        "as_brick" | "as_tile" | "clone" | "cloned" | "copied" | "filter" | "into_iter"
                        | "iter" | "plane" | "rows",
                        _,
                    ) => receiver,
                    ("filter_map" | "flat_map" | "map", _) => receiver.with_item(Cut::Whole),
                    ("row", _) => receiver.item(),
                    ("enumerate", _) => {
                        receiver.clone().with_item(Cut::Pair([Cut::Whole, receiver.item()].into()))
                    }
                    ("zip", Some(other)) => {
                        let other = self.cut(other);
                        let item = Cut::Pair([receiver.item(), other.item()].into());
                        if let Cut::Whole = receiver { other } else { receiver }.with_item(item)
                    }
                    _ => Cut::Whole,
                }
            }
            _ => self.variable(expression).map_or(Cut::Whole, |index| self.variables[index].role.cut.clone()),
        }
    }
}
