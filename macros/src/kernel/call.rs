//! Calls of functions and methods.

use proc_macro2::Span;
use quote::{format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{
    Expr, ExprCall, ExprLit, ExprMethodCall, ExprPath, Ident, Lit, PathArguments, Result, parse_quote,
    parse_quote_spanned,
};

use super::expression::{bare, is_place};
use super::pattern::is_capitalised;
use super::{Cut, Describer, helper_alias, line, method_name, precede, refuse, wrap};

const PRIMITIVES: [&str; 14] =
    ["bool", "f16", "f32", "f64", "i8", "i16", "i32", "i64", "isize", "u8", "u16", "u32", "u64", "usize"];

/// The number of parameters of the function that a method takes last.
fn arity(method: &str) -> Option<usize> {
    match method {
        "fold" | "reduce" => Some(2),
        "all" | "any" | "filter" | "filter_map" | "find" | "flat_map" | "for_each" | "from_fn"
        | "is_some_and" | "map" | "map_or" | "position" | "skip_while" | "take_while" => Some(1),
        _ => None,
    }
}

impl Describer {
    /// The arguments of a function or a method, which may give `item`s to the last.
    fn arguments<'e>(
        &mut self,
        name: &str,
        arguments: impl ExactSizeIterator<Item = &'e mut Expr>,
        item: Cut,
    ) -> Result<String> {
        let (mut trees, count) = (String::new(), arguments.len());
        for (index, argument) in arguments.enumerate() {
            if let (Some(arity), Expr::Path(path)) =
                (arity(name).filter(|_| index + 1 == count), bare(argument))
                && path
                    .path
                    .segments
                    .last()
                    .is_some_and(|last| last.ident.to_string().contains(char::is_lowercase))
                && self.variable(argument).is_none()
            {
                // A function's name becomes a closure that calls it.
                let parameters =
                    Vec::from_iter((0..arity).map(|at| format_ident!("item{at}", span = Span::mixed_site())));
                *argument = parse_quote_spanned!(path.span()=> |#(#parameters),*| #path(#(#parameters),*));
            }
            trees += " ";
            trees += &match argument {
                Expr::Closure(closure) if closure.asyncness.is_none() => {
                    self.closure(closure, item.clone())?
                }
                _ => self.expression(argument)?,
            };
        }
        Ok(trees)
    }

    pub(super) fn method(&mut self, expression: &mut Expr) -> Result<String> {
        let Expr::MethodCall(call) = expression else { unreachable!("the caller has matched it") };
        let (name, span) = (call.method.unraw().to_string(), call.method.span());
        let (hash, private, cut) = (method_name(&name), self.private(span), self.cut(&call.receiver));
        cut.allow(&call.method)?;
        if name == "into" && call.args.is_empty() {
            let (argument, slot) = (self.expression(&mut call.receiver)?, self.slot(span));
            let ExprMethodCall { receiver, method, .. } = call;
            *expression = Expr::Verbatim(quote_spanned!(span=> #slot.left(#slot.right(#receiver).#method())));
            return Ok(self.conversion(&slot, &argument, span));
        }
        let (variable, place) =
            (self.variable(&call.receiver), is_place(&call.receiver).then(|| call.receiver.clone()));
        self.allow_adaptor(call)?;
        let receiver = match variable {
            Some(index) if matches!(name.as_str(), "len" | "is_empty") => self.used(index),
            _ => self.expression(&mut call.receiver)?,
        };
        let arguments = match (name.as_str(), call.args.first().map(bare)) {
            ("expect", Some(Expr::Lit(ExprLit { lit: Lit::Str(message), .. }))) => {
                format!(" {}", self.text(&message.value()))
            }
            _ => self.arguments(&name, call.args.iter_mut(), cut.item())?,
        };

        let (slot, is_bare) = (self.slot(span), call.args.is_empty());
        let callee = self.fact(quote_spanned!(span=> #slot.function::<#hash>()));
        if let Some(place) = place {
            let stops_early = matches!(name.as_str(), "all" | "any" | "find" | "position");
            let check = stops_early.then(|| quote_spanned!(span=> #slot.no_iterator();));
            precede(expression, quote_spanned!(span=> #check #slot.see::<#hash, _>(&#place)));
        } else {
            wrap(&mut call.receiver, quote_spanned!(span=> #slot.receiver::<#hash, _>));
        }
        // The type of these results must be known before a loop starts, or does not follow from the operands.
        let bound = match name.as_str() {
            "sum" | "product" if is_bare => Some(quote!(arithmetic)),
            "min" | "max" if is_bare => Some(quote!(ordered)),
            _ => None,
        };
        if let Some(bound) = &bound {
            wrap(expression, quote_spanned!(span=> #private::#bound));
        }
        let is_typed =
            bound.is_some() || matches!(name.as_str(), "cast" | "find" | "last" | "position" | "reduce");
        let result = if is_typed { self.typed(expression, span).to_string() } else { "_".into() };
        Ok(format!("(method@{} {name} {callee} {result} {receiver}{arguments})", line(span)))
    }

    fn conversion(&mut self, slot: &Ident, argument: &str, span: Span) -> String {
        let from = method_name("from");
        format!(
            "(convert@{} {} {argument})",
            line(span),
            self.fact(quote_spanned!(span=> #slot.operator::<#from, _>()))
        )
    }

    pub(super) fn call(&mut self, expression: &mut Expr) -> Result<String> {
        let Expr::Call(call) = expression else { unreachable!("the caller has matched it") };
        let path = match bare(&call.func) {
            Expr::Path(path) if self.variable(&call.func).is_none() => path.clone(),
            _ => {
                return Ok(format!(
                    "(call{})",
                    self.expressions([&mut *call.func].into_iter().chain(&mut call.args))?
                ));
            }
        };
        let mut segments = path.path.segments.iter().rev().map(|segment| &segment.ident);
        let (last, parent) = (segments.next().expect("a path has a segment"), segments.next());
        let (name, span, at) = (last.unraw().to_string(), last.span(), line(last.span()));
        let is_associated = path.qself.is_some()
            || parent.is_some_and(|it| is_capitalised(it) || PRIMITIVES.iter().any(|ty| it == ty));
        let is_constant = matches!(
            (name.as_str(), is_associated),
            ("default" | "identity" | "i", true) | ("size_of", false)
        );
        if is_constant && call.args.is_empty() {
            return Ok(self.constant(expression));
        }
        if is_capitalised(last) && name != "Some" {
            let mut fields = String::new();
            for (index, argument) in call.args.iter_mut().enumerate() {
                fields += &format!(" ({index} {})", self.expression(argument)?);
            }
            return Ok(format!("(struct {} _{fields})", self.typed(expression, span)));
        }
        let arguments = self.arguments(&name, call.args.iter_mut(), Cut::default())?;
        Ok(match (parent.map(Ident::to_string).as_deref(), name.as_str()) {
            (_, "Some") => format!("(some{arguments})"),
            (Some("mem"), "swap" | "replace") => format!("(free@{at} {name} _{arguments})"),
            (Some("cmp"), "min" | "max") => {
                let private = self.private(span);
                wrap(expression, quote_spanned!(span=> #private::ordered));
                format!("(free@{at} {name} _{arguments})")
            }
            (Some("array"), "from_fn") => {
                format!("(free@{at} {name} {}{arguments})", self.typed(expression, span))
            }
            (_, "from") if is_associated => {
                let (slot, ExprCall { func, args, .. }) = (self.slot(span), call);
                *expression = Expr::Verbatim(quote_spanned!(span=> #slot.left(#func(#slot.right(#args)))));
                self.conversion(&slot, &arguments, span)
            }
            _ if is_associated => {
                format!("(associated@{at} {name} {}{arguments})", self.associated(expression, &path, last))
            }
            (None, _) if self.name.as_ref() == Some(last) => {
                return refuse(last, "a kernel cannot be recursive; write a loop");
            }
            _ => format!("(call@{at} {}{arguments})", self.helper(call, &path, span)),
        })
    }

    /// The facts of the function, and of the type that it belongs to.
    fn associated(&mut self, expression: &mut Expr, path: &ExprPath, name: &Ident) -> String {
        let (span, hash) = (name.span(), method_name(&name.unraw().to_string()));
        let owner = match &path.qself {
            Some(syn::QSelf { ty, .. }) => quote!(<#ty>::),
            None => {
                let mut owner = path.path.clone();
                owner.segments.pop();
                quote!(#owner)
            }
        };
        let slot = self.slot(span);
        *expression =
            Expr::Verbatim(quote_spanned!(span=> #owner __cerium_call::<#hash, _, _>(#slot, #expression)));
        let callee = self.fact(quote_spanned!(span=> #slot.associated::<#hash>()));
        // The operator of a reduction is no value.
        if name == "combine" {
            format!("{callee} _")
        } else {
            format!("{callee} {}", self.fact(quote_spanned!(span=> #slot.owner())))
        }
    }

    /// A marked function comes with a type of the same name, which links a call to its instance.
    fn helper(&mut self, call: &mut ExprCall, path: &ExprPath, span: Span) -> usize {
        let mut imported = path.path.clone();
        let mut generics = imported.segments.last_mut().map(|last| std::mem::take(&mut last.arguments));
        if let Some(PathArguments::AngleBracketed(brackets)) = &mut generics {
            brackets.args.push(parse_quote!(_));
        }
        let (mut alias, slot) = (helper_alias(self.helpers.len()), self.slot(span));
        alias.set_span(span);
        self.helpers.push(imported);
        *call.func = Expr::Verbatim(quote_spanned!(span=> #alias::__cerium_link #generics(#slot, #path)));
        self.fact(quote_spanned!(span=> #slot.function::<0>()))
    }
}
