//! What a kernel may do with a `Reduce`: work-items share it in many ways, so it can only be updated.

use quote::{ToTokens, quote_spanned};
use syn::spanned::Spanned;
use syn::{BinOp, Expr, Result};

use super::expression::{bare, member};
use super::{Describer, line, method_name, precede, refuse};

fn misuse<T>(tokens: impl ToTokens, name: &syn::Ident) -> Result<T> {
    let forms = format!("`{name}[i] += x`, `{name}[i] = {name}[i].min(x)` or `{name}[i] = {name}[i].max(x)`");
    refuse(tokens, &format!("a kernel can only update a `Reduce` by its operator: write {forms}"))
}

impl Describer {
    /// The `Reduce` variable that an element or a field belongs to.
    fn reduction_under(&self, place: &Expr) -> Option<usize> {
        match bare(place) {
            Expr::Index(index) => self.reduction_under(&index.expr),
            Expr::Field(field) => self.reduction_under(&field.base),
            _ => self.variable(place).filter(|&index| self.variables[index].role.reduction.is_some()),
        }
    }

    pub(super) fn updates_reduction(&self, expression: &Expr) -> bool {
        match expression {
            Expr::Binary(binary) => {
                matches!(binary.op, BinOp::AddAssign(_)) && self.reduction_under(&binary.left).is_some()
            }
            Expr::Assign(assign) => self.reduction_under(&assign.left).is_some(),
            _ => false,
        }
    }

    pub(super) fn refuse_reduction(&self, index: usize, usage: &Expr) -> Result<()> {
        let variable = &self.variables[index];
        if variable.role.reduction.is_some() { misuse(usage, &variable.ident) } else { Ok(()) }
    }

    pub(super) fn reduction(&mut self, expression: &mut Expr) -> Result<String> {
        let text = |expression: &Expr| bare(expression).to_token_stream().to_string();
        let (place, update) = match expression {
            Expr::Binary(binary) => {
                (&mut binary.left, Some(("add".into(), binary.op.span(), &mut *binary.right)))
            }
            Expr::Assign(assign) => match &mut *assign.right {
                Expr::MethodCall(call)
                    if text(&call.receiver) == text(&assign.left) && call.args.len() == 1 =>
                {
                    let name = call.method.to_string().replace("wrapping_", "");
                    (&mut assign.left, Some((name, call.method.span(), &mut call.args[0])))
                }
                _ => (&mut assign.left, None),
            },
            _ => unreachable!("the caller has matched it"),
        };
        let variable = &self.variables[self.reduction_under(place).expect("the caller has found it")];
        let Some((name, span, value)) = update else { return misuse(place, &variable.ident) };
        let (hash, private) = (method_name(&name), self.private(span));
        let operator = variable.role.reduction.to_token_stream().into_iter().map(|mut token| {
            token.set_span(span);
            token
        });
        let check = quote_spanned!(span=> #private::updated_by::<#hash, #(#operator)*>());
        let tree =
            format!("(reduce@{} {} {})", line(span), self.reduction_place(place)?, self.expression(value)?);
        precede(expression, check);
        Ok(tree)
    }

    fn reduction_place(&mut self, place: &mut Expr) -> Result<String> {
        Ok(match place {
            Expr::Group(group) => self.reduction_place(&mut group.expr)?,
            Expr::Paren(paren) => self.reduction_place(&mut paren.expr)?,
            Expr::Index(it) => {
                format!("(index {} {})", self.reduction_place(&mut it.expr)?, self.expression(&mut it.index)?)
            }
            Expr::Field(it) => {
                format!("(field {} {})", self.reduction_place(&mut it.base)?, member(&it.member))
            }
            _ => self.used(self.variable(place).expect("the caller has found it")),
        })
    }
}
