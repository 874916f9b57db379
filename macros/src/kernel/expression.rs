//! Literals, operators, places and the values that are built from others.
//!
//! Each function gives the expression's tree, and rewrites the expression into its part of the copy.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{BinOp, Expr, ExprBinary, Ident, Lit, Member, RangeLimits, Result, UnOp};

use super::{Describer, line, method_name, precede, refuse, wrap};

/// An expression without its brackets.
pub fn bare(expression: &Expr) -> &Expr {
    match expression {
        Expr::Group(group) => bare(&group.expr),
        Expr::Paren(paren) => bare(&paren.expr),
        _ => expression,
    }
}

pub fn member(member: &Member) -> String {
    match member {
        Member::Named(name) => name.unraw().to_string(),
        Member::Unnamed(number) => number.index.to_string(),
    }
}

pub fn is_place(expression: &Expr) -> bool {
    match bare(expression) {
        Expr::Unary(unary) => matches!(unary.op, UnOp::Deref(_)),
        other => matches!(other, Expr::Path(_) | Expr::Field(_) | Expr::Index(_)),
    }
}

/// Whether it is made of literals alone, so that a reference to it lasts for ever.
fn is_literal(expression: &Expr) -> bool {
    match bare(expression) {
        Expr::Lit(_) => true,
        Expr::Unary(unary) => matches!(unary.op, UnOp::Neg(_)) && is_literal(&unary.expr),
        Expr::Array(array) => array.elems.iter().all(is_literal),
        Expr::Tuple(tuple) => tuple.elems.iter().all(is_literal),
        Expr::Repeat(repeat) => is_literal(&repeat.expr),
        _ => false,
    }
}

/// Whether its form shows that it is a number.
fn is_number(expression: &Expr) -> bool {
    match bare(expression) {
        Expr::Lit(_) | Expr::Cast(_) => true,
        Expr::Unary(unary) => is_number(&unary.expr),
        Expr::Binary(binary) => is_number(&binary.left) && is_number(&binary.right),
        _ => false,
    }
}

/// The head and the text of a literal that may have a minus, and its suffix.
pub fn literal(expression: &Expr) -> Result<Option<(&'static str, String, String)>> {
    let (sign, lit) = match bare(expression) {
        Expr::Lit(lit) => ("", &lit.lit),
        Expr::Unary(unary) => match (&unary.op, bare(&unary.expr)) {
            (UnOp::Neg(_), Expr::Lit(lit)) if !lit.to_token_stream().to_string().starts_with('-') => {
                ("-", &lit.lit)
            }
            _ => return Ok(None),
        },
        _ => return Ok(None),
    };
    Ok(Some(match lit {
        Lit::Int(it) => ("int", format!("{sign}{}", it.base10_digits()), it.suffix().into()),
        Lit::Float(it) => ("float", format!("{sign}{}", it.base10_digits()), it.suffix().into()),
        Lit::Byte(it) => ("int", it.value().to_string(), "u8".into()),
        Lit::Bool(it) => (if it.value { "true" } else { "false" }, String::new(), String::new()),
        _ => {
            return refuse(
                lit,
                "a kernel has no text; use bytes, such as `b'a'`, or a constant array of them",
            );
        }
    }))
}

/// The head in the tree, and the name of the operator's method without `_assign`.
fn operator(op: &BinOp) -> (&'static str, &'static str) {
    let symbol = op.to_token_stream().to_string();
    let comparisons = [("==", "eq"), ("!=", "ne"), ("<", "lt"), ("<=", "le"), (">", "gt"), (">=", "ge")];
    if let Some((_, name)) = comparisons.into_iter().find(|it| it.0 == symbol) {
        return ("compare", name);
    }
    let name = match symbol.trim_end_matches('=') {
        "&&" => return ("and", ""),
        "||" => return ("or", ""),
        "+" => "add",
        "-" => "sub",
        "*" => "mul",
        "/" => "div",
        "%" => "rem",
        "&" => "bitand",
        "|" => "bitor",
        "^" => "bitxor",
        "<<" => "shl",
        _ => "shr",
    };
    (if symbol.ends_with('=') { "update" } else { "binary" }, name)
}

impl Describer {
    pub(super) fn expression(&mut self, expression: &mut Expr) -> Result<String> {
        self.operand_of_cast(expression, None)
    }

    /// Each one's tree, after a space.
    pub(super) fn expressions<'e>(&mut self, all: impl IntoIterator<Item = &'e mut Expr>) -> Result<String> {
        all.into_iter().map(|expression| Ok(format!(" {}", self.expression(expression)?))).collect()
    }

    pub(super) fn optional(&mut self, expression: Option<&mut Expr>, otherwise: &str) -> Result<String> {
        expression.map_or(Ok(otherwise.into()), |expression| self.expression(expression))
    }

    /// A literal takes its type from the `cast` that it is under, which a slot would hide from it.
    fn operand_of_cast(&mut self, expression: &mut Expr, cast: Option<usize>) -> Result<String> {
        if let Some((head, text, suffix)) = literal(expression)? {
            let (span, private) = (expression.span(), self.private(expression.span()));
            let ty = match cast {
                _ if text.is_empty() => return Ok(head.into()),
                _ if !suffix.is_empty() => {
                    let ty = Ident::new(&suffix, span);
                    self.fact(quote!(#private::type_fact::<::core::primitive::#ty>())).to_string()
                }
                Some(cast) => format!("(as {cast})"),
                None => {
                    let slot = self.slot(span);
                    // Taken from a tuple, it is no argument, so a wrong type is reported as the literal's own.
                    *expression = Expr::Verbatim(quote_spanned!(span=> (#slot.pass(#expression),).0));
                    self.fact(quote_spanned!(span=> #slot.type_fact())).to_string()
                }
            };
            return Ok(format!("({head} {text} {ty})"));
        }
        match expression {
            Expr::Group(group) => self.operand_of_cast(&mut group.expr, cast),
            Expr::Paren(paren) => self.operand_of_cast(&mut paren.expr, cast),
            Expr::Block(block) if cast.is_some() && block.label.is_none() && block.block.stmts.len() == 1 => {
                match &mut block.block.stmts[0] {
                    syn::Stmt::Expr(only, None) => self.operand_of_cast(only, cast),
                    _ => self.control(expression),
                }
            }
            Expr::Unary(unary) => {
                let (span, is_number) = (unary.op.span(), is_number(&unary.expr));
                let name = match unary.op {
                    UnOp::Deref(_) => return Ok(format!("(deref {})", self.expression(&mut unary.expr)?)),
                    UnOp::Not(_) => "not",
                    _ => "neg",
                };
                let (operand, mut callee) = (self.operand_of_cast(&mut unary.expr, cast)?, "_".into());
                if !is_number {
                    let (slot, hash) = (self.slot(span), method_name(name));
                    wrap(&mut unary.expr, quote_spanned!(span=> #slot.only));
                    callee = self.fact(quote_spanned!(span=> #slot.operator::<#hash, _>())).to_string();
                }
                Ok(format!("(unary@{} {name} {callee} {operand})", line(span)))
            }
            Expr::Cast(it) => {
                let (span, slot) = (it.ty.span(), self.slot(it.ty.span()));
                let ty = self.fact(quote_spanned!(span=> #slot.type_fact()));
                let operand = self.operand_of_cast(&mut it.expr, Some(ty))?;
                wrap(expression, quote_spanned!(span=> #slot.pass));
                Ok(format!("(cast {operand} {ty})"))
            }
            Expr::Binary(_) | Expr::Assign(_) if self.updates_reduction(expression) => {
                self.reduction(expression)
            }
            Expr::Binary(binary) => {
                let (tree, check) = self.binary(binary)?;
                check.into_iter().for_each(|check| precede(expression, check));
                Ok(tree)
            }
            _ => self.compound(expression),
        }
    }

    /// Also gives the check of a place on the left, which cannot be passed through a slot.
    fn binary(&mut self, binary: &mut ExprBinary) -> Result<(String, Option<TokenStream>)> {
        let ((head, name), span) = (operator(&binary.op), binary.op.span());
        let (private, are_numbers) =
            (self.private(span), is_number(&binary.left) && is_number(&binary.right));
        let place =
            (head == "update" || head == "compare" && is_place(&binary.left)).then(|| binary.left.clone());
        let operands = self.expressions([&mut *binary.left, &mut *binary.right])?;
        let at = line(span);
        match head {
            "and" | "or" => return Ok((format!("({head}{operands})"), None)),
            "compare" if !are_numbers => {
                let tree = format!("(compare@{at} {name}{operands})");
                let Some(place) = place else {
                    wrap(&mut binary.left, quote_spanned!(span=> #private::ordered));
                    return Ok((tree, None));
                };
                return Ok((tree, Some(quote_spanned!(span=> #private::comparable(&#place)))));
            }
            "compare" => return Ok((format!("(compare@{at} {name}{operands})"), None)),
            _ if are_numbers => return Ok((format!("({head}@{at} {name} _{operands})"), None)),
            _ => {}
        }
        let slot = self.slot(span);
        let hash = method_name(&if place.is_some() { format!("{name}_assign") } else { name.into() });
        let callee = self.fact(quote_spanned!(span=> #slot.operator::<#hash, _>()));
        wrap(&mut binary.right, quote_spanned!(span=> #slot.right));
        if place.is_none() {
            wrap(&mut binary.left, quote_spanned!(span=> #slot.left));
        }
        let check = place.map(|place| quote_spanned!(span=> #slot.see_left(&#place)));
        Ok((format!("({head}@{at} {name} {callee}{operands})"), check))
    }

    /// Something that is computed once on the host.
    pub(super) fn constant(&mut self, expression: &mut Expr) -> String {
        let (span, private) = (expression.span(), self.private(expression.span()));
        // A slot would make a temporary of a table, but only a longer path can leave its type to inference.
        if matches!(expression, Expr::Path(path) if path.qself.is_none() && path.path.get_ident().is_some()) {
            return format!("(const {})", self.fact(quote_spanned!(span=> #private::constant(&#expression))));
        }
        let slot = self.slot(span);
        let fact = self.fact(quote_spanned!(span=> #slot.constant(&#expression)));
        wrap(expression, quote_spanned!(span=> #slot.pass));
        format!("(const {fact})")
    }

    fn compound(&mut self, expression: &mut Expr) -> Result<String> {
        if let Some(index) = self.variable(expression) {
            self.refuse_reduction(index, expression)?;
            return Ok(self.used(index));
        }
        Ok(match expression {
            Expr::Path(path) if path.path.segments.last().is_some_and(|last| last.ident == "None") => {
                let span = path.span();
                format!("(none {})", self.typed(expression, span))
            }
            Expr::Path(_) | Expr::Const(_) => self.constant(expression),
            Expr::Infer(_) => "_".into(),
            Expr::Assign(assign) if matches!(bare(&assign.left), Expr::Struct(_) | Expr::Call(_)) => {
                return refuse(
                    &assign.left,
                    "a kernel cannot assign to a struct's pattern; take it apart with `let`",
                );
            }
            Expr::Assign(assign) => {
                format!("(assign{})", self.expressions([&mut *assign.left, &mut *assign.right])?)
            }
            Expr::Field(field) => {
                format!("(field {} {})", self.expression(&mut field.base)?, member(&field.member))
            }
            Expr::Index(index) => {
                let at = line(index.bracket_token.span.open());
                format!("(index@{at}{})", self.expressions([&mut *index.expr, &mut *index.index])?)
            }
            Expr::Reference(reference)
                if reference.mutability.is_some() && self.items(&reference.expr).is_some() =>
            {
                return refuse(
                    reference,
                    "a kernel cannot leave an iterator half used; pass it by value, or loop over indices",
                );
            }
            Expr::Reference(reference) => {
                let is_promoted = reference.mutability.is_none() && is_literal(&reference.expr);
                let (tree, private) =
                    (format!("(ref {})", self.expression(&mut reference.expr)?), &self.private);
                if is_promoted {
                    *expression = Expr::Verbatim(quote!((&*#private::promoted(#expression))));
                }
                tree
            }
            Expr::Tuple(tuple) => format!("(tuple{})", self.expressions(&mut tuple.elems)?),
            Expr::Array(array) if array.elems.is_empty() => {
                let span = array.span();
                format!("(none {})", self.typed(expression, span))
            }
            Expr::Array(array) => format!("(array{})", self.expressions(&mut array.elems)?),
            Expr::Repeat(repeat) => {
                let (element, span) = (self.expression(&mut repeat.expr)?, repeat.len.span());
                let (private, len) = (&self.private, &repeat.len);
                let len = self.fact(quote_spanned!(span=> #private::constant::<usize>(&(#len))));
                format!("(repeat {element} (const {len}))")
            }
            Expr::Range(range) => {
                let limit = if matches!(range.limits, RangeLimits::Closed(_)) { "closed" } else { "open" };
                let start = self.optional(range.start.as_deref_mut(), "_")?;
                format!("(range {limit} {start} {})", self.optional(range.end.as_deref_mut(), "_")?)
            }
            Expr::Struct(it) => {
                let (mut fields, span) = (String::new(), it.path.span());
                for field in &mut it.fields {
                    fields += &format!(" ({} {})", member(&field.member), self.expression(&mut field.expr)?);
                    field.colon_token.get_or_insert_default();
                }
                let base = self.optional(it.rest.as_deref_mut(), "_")?;
                format!("(struct {} {base}{fields})", self.typed(expression, span))
            }
            Expr::Call(_) => self.call(expression)?,
            Expr::MethodCall(_) => self.method(expression)?,
            Expr::Macro(_) => self.invocation(expression)?,
            _ => self.control(expression)?,
        })
    }

    pub(super) fn used(&mut self, index: usize) -> String {
        self.uses.push(index);
        format!("(var {})", self.variables[index].unique)
    }
}
