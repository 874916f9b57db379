//! The macros of the standard library that a kernel can use. A message's arguments are not evaluated.

use quote::{quote, quote_spanned};
use syn::parse::ParseStream;
use syn::punctuated::Punctuated;
use syn::{Expr, ExprLit, Lit, Pat, Result, Token, parse_quote_spanned};

use super::expression::bare;
use super::{Describer, line, refuse};

fn format_string(argument: Option<&Expr>) -> Option<String> {
    if let Expr::Lit(ExprLit { lit: Lit::Str(text), .. }) = bare(argument?) {
        Some(text.value())
    } else {
        None
    }
}

impl Describer {
    pub(super) fn invocation(&mut self, expression: &mut Expr) -> Result<String> {
        let Expr::Macro(invocation) = expression else { unreachable!("the caller has matched it") };
        let (invocation, last) =
            (&invocation.mac, &invocation.mac.path.segments.last().expect("a path has a segment").ident);
        let (name, span) = (last.to_string(), last.span());
        let arguments = || {
            invocation.parse_body_with(Punctuated::<Expr, Token![,]>::parse_terminated).map(Vec::from_iter)
        };
        let (mut condition, message) = match name.strip_prefix("debug_").unwrap_or(&name) {
            "matches" => {
                *expression = invocation.parse_body_with(|input: ParseStream<'_>| {
                    let (value, _): (Expr, Token![,]) = (input.parse()?, input.parse()?);
                    let pattern = Pat::parse_multi_with_leading_vert(input)?;
                    let guard = input.parse::<Option<Token![if]>>()?.map(|_| input.parse::<Expr>()).transpose()?.into_iter();
                    input.parse::<Option<Token![,]>>()?;
                    Ok(parse_quote_spanned!(span=> (match (#value) { #pattern #(if #guard)* => true, _ => false })))
                })?;
                return self.expression(expression);
            }
            name @ ("panic" | "unreachable" | "todo" | "unimplemented") => {
                let usual = match name {
                    "panic" => "explicit panic",
                    "unreachable" => "internal error: entered unreachable code",
                    "todo" => "not yet implemented",
                    _ => "not implemented",
                };
                let message = match format_string(arguments()?.first()) {
                    Some(given) if name == "panic" => given,
                    Some(given) => format!("{usual}: {given}"),
                    None => usual.into(),
                };
                *expression = Expr::Verbatim(quote_spanned!(span=> loop {}));
                return Ok(format!("(panic@{} {})", line(span), self.text(&message)));
            }
            "assert" if !invocation.tokens.is_empty() => {
                let mut arguments = arguments()?;
                // The tokens have lost their spacing. The text is used only where the condition is all of it.
                let written = invocation.delimiter.span().join().source_text().unwrap_or_default();
                let written = written.get(1..written.len().saturating_sub(1)).unwrap_or_default();
                let usual =
                    format!("assertion failed: {}", Vec::from_iter(written.split_whitespace()).join(" "));
                let message = format_string(arguments.get(1)).unwrap_or(usual);
                (arguments.swap_remove(0), message)
            }
            name @ ("assert_eq" | "assert_ne") if arguments()?.len() > 1 => {
                let (arguments, op) = (
                    arguments()?,
                    if name == "assert_eq" { quote_spanned!(span=> ==) } else { quote_spanned!(span=> !=) },
                );
                let (left, right, given) = (&arguments[0], &arguments[1], format_string(arguments.get(2)));
                let message = format!(
                    "assertion `left {op} right` failed{}",
                    given.map_or(String::new(), |it| format!(": {it}"))
                );
                (parse_quote_spanned!(span=> (#left) #op (#right)), message)
            }
            _ => {
                let why = "a kernel has only the assertions, `panic!`, `unreachable!` and `matches!`; for others, write a helper or an array";
                return refuse(&invocation.path, why);
            }
        };
        let tree =
            format!("(assert@{} {} {})", line(span), self.expression(&mut condition)?, self.text(&message));
        *expression = Expr::Verbatim(quote_spanned!(span=> { let _: bool = #condition; }));
        if !name.starts_with("debug_") {
            return Ok(tree);
        }
        let private = &self.private;
        let is_debug = self.fact(quote!(#private::constant(&::core::cfg!(debug_assertions))));
        Ok(format!("(if (const {is_debug}) {tree} (tuple))"))
    }
}
