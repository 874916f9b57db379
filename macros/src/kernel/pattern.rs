//! Patterns.

use syn::{Expr, ExprPath, Ident, Pat, RangeLimits, Result, parse_quote};

use super::expression::{literal, member};
use super::{Describer, Role, refuse};

/// Whether a name is that of a type, a variant or a constant, by Rust's conventions.
pub fn is_capitalised(name: &Ident) -> bool {
    name.to_string().starts_with(char::is_uppercase)
}

impl Describer {
    /// Declares the pattern's variables. Only one that is `refutable` can name a constant.
    pub(super) fn pattern(&mut self, pattern: &mut Pat, refutable: bool, role: &Role) -> Result<String> {
        Ok(match pattern {
            Pat::Wild(_) => "_".into(),
            Pat::Rest(_) => "(rest _)".into(),
            Pat::Paren(it) => self.pattern(&mut it.pat, refutable, role)?,
            Pat::Type(it) => self.pattern(&mut it.pat, refutable, role)?,
            Pat::Reference(it) => format!("(deref {})", self.pattern(&mut it.pat, refutable, role)?),
            Pat::Ident(it) if refutable && it.subpat.is_none() && is_capitalised(&it.ident) => self
                .named_constant(ExprPath { attrs: Vec::new(), qself: None, path: it.ident.clone().into() })?,
            Pat::Ident(it) => {
                let mode = if it.by_ref.is_some() { "ref" } else { it.mutability.map_or("_", |_| "mut") };
                let name = self.declare(&it.ident, role);
                match &mut it.subpat {
                    Some((_, inner)) if matches!(**inner, Pat::Rest(_)) => {
                        format!("(rest (bind {name} {mode} _))")
                    }
                    Some((_, inner)) => {
                        format!("(bind {name} {mode} {})", self.pattern(inner, refutable, role)?)
                    }
                    None => {
                        // This makes rustc refuse a constant in lower case, which would be taken for a variable.
                        it.subpat = refutable.then(|| (Default::default(), parse_quote!(_)));
                        format!("(bind {name} {mode} _)")
                    }
                }
            }
            Pat::Path(path) => self.named_constant(path.clone())?,
            Pat::Lit(it) => format!("(equal {})", self.bound(Some(&Expr::Lit(it.clone())))?),
            Pat::Range(it) => {
                let limit = if matches!(it.limits, RangeLimits::Closed(_)) { "closed" } else { "open" };
                format!(
                    "(between {limit} {} {})",
                    self.bound(it.start.as_deref())?,
                    self.bound(it.end.as_deref())?
                )
            }
            Pat::Or(it) => {
                let before = self.variables.len();
                let cases = self.patterns(&mut it.cases, true, &Role::default())?;
                if let Some(variable) = self.variables.get(before) {
                    return refuse(
                        &variable.ident,
                        "a kernel cannot bind a name inside `|`; write an arm for each case",
                    );
                }
                format!("(or{cases})")
            }
            Pat::Tuple(it) => format!("(tuple{})", self.patterns(&mut it.elems, refutable, role)?),
            Pat::TupleStruct(it) => {
                let head = if it.path.segments.last().is_some_and(|last| last.ident == "Some") {
                    "some"
                } else {
                    "tuple"
                };
                format!("({head}{})", self.patterns(&mut it.elems, refutable, &Role::default())?)
            }
            Pat::Slice(it) => {
                format!("(slice{})", self.patterns(&mut it.elems, refutable, &Role::default())?)
            }
            Pat::Struct(it) => {
                let mut tree = String::from("(struct");
                for field in &mut it.fields {
                    let inner = self.pattern(
                        &mut field.pat,
                        refutable && field.colon_token.is_some(),
                        &Role::default(),
                    )?;
                    tree += &format!(" ({} {inner})", member(&field.member));
                }
                tree + ")"
            }
            _ => return refuse(pattern, "a kernel cannot expand this pattern; write it out"),
        })
    }

    fn patterns<'p>(
        &mut self,
        all: impl IntoIterator<Item = &'p mut Pat>,
        refutable: bool,
        whole: &Role,
    ) -> Result<String> {
        let mut trees = String::new();
        for (index, pattern) in all.into_iter().enumerate() {
            let role = Role { cut: whole.cut.field(index), ..Role::default() };
            trees += &format!(" {}", self.pattern(pattern, refutable, &role)?);
        }
        Ok(trees)
    }

    fn named_constant(&mut self, path: ExprPath) -> Result<String> {
        if path.path.segments.last().is_some_and(|last| last.ident == "None") {
            return Ok("(none)".into());
        }
        Ok(format!("(equal {})", self.bound(Some(&Expr::Path(path)))?))
    }

    /// A literal or a constant in a pattern, or the open side of a range.
    fn bound(&mut self, bound: Option<&Expr>) -> Result<String> {
        let Some(bound) = bound else { return Ok("_".into()) };
        let private = &self.private;
        Ok(match literal(bound)? {
            Some((head, text, _)) if text.is_empty() => head.into(),
            Some((head, text, _)) => format!("({head} {text} _)"),
            None => format!("(const {})", self.fact(quote::quote!(#private::compared(&#bound)))),
        })
    }
}
