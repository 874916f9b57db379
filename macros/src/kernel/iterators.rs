//! Refuses the chains of adaptors that cannot become one loop.

use syn::{Expr, ExprMethodCall, Result};

use super::expression::bare;
use super::{Describer, refuse};

/// How an iterator's items can be had.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Items {
    ByNumber,
    /// By number too, but none may be passed over, since a closure makes each.
    Mapped,
    InTurn,
}

impl Describer {
    /// `None` unless the expression's form shows that it is an iterator.
    pub(super) fn items(&self, expression: &Expr) -> Option<Items> {
        let call = match bare(expression) {
            Expr::Range(_) => return Some(Items::ByNumber),
            Expr::MethodCall(call) => call,
            _ => return self.variables[self.variable(expression)?].role.iterator,
        };
        let source = self.items(&call.receiver);
        match call.method.to_string().trim_end_matches("_mut") {
            "chunks" | "chunks_exact" | "iter" | "rows" | "windows" => Some(Items::ByNumber),
            "into_iter" => source.or(Some(Items::ByNumber)),
            "clone" | "cloned" | "copied" | "enumerate" | "rev" | "take" => source,
            "map" => Some(source?.max(Items::Mapped)),
            "skip" | "step_by" => {
                Some(if source? == Items::ByNumber { Items::ByNumber } else { Items::InTurn })
            }
            "zip" => source.max(self.items(call.args.first()?)),
            "chain" | "filter" | "filter_map" | "flat_map" | "skip_while" | "take_while" => {
                source.and(Some(Items::InTurn))
            }
            _ => None,
        }
    }

    pub(super) fn allow_adaptor(&self, call: &ExprMethodCall) -> Result<()> {
        let is_in_turn = |side: &Expr| self.items(side) == Some(Items::InTurn);
        if call.method == "zip" && is_in_turn(&call.receiver) && call.args.first().is_some_and(is_in_turn) {
            return refuse(
                &call.method,
                "a kernel can zip only where one side is indexed; on one side, filter and map after the `zip`",
            );
        }
        Ok(())
    }
}
