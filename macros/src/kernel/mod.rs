//! Describes a function for the kernel compiler.
//!
//! The description is an untyped tree, as text, and a copy of the body in a closure that is never called. In the copy,
//! literals, operands and receivers pass through slots, from which rustc's own types are read afterwards. The bounds of
//! the slots are also what refuses the types and methods that kernels lack.

mod call;
mod control;
mod cut;
mod expression;
pub mod item;
mod iterators;
mod macros;
mod pattern;
mod reduce;

use proc_macro2::{Literal, Span, TokenStream, TokenTree};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Block, Error, Expr, FnArg, Ident, Item, Path, Result, ReturnType, Signature, Stmt, Type};

use crate::parameter::bare;
pub use cut::Cut;

/// What is known about a variable or a task's parameter.
#[derive(Clone, Default)]
pub struct Role {
    pub cut: Cut,
    /// The operator, if it is a `Reduce`.
    pub reduction: Option<Type>,
    iterator: Option<iterators::Items>,
}

struct Variable {
    ident: Ident,
    /// Its name in the tree, which no other variable has.
    unique: String,
    role: Role,
}

struct Describer {
    /// The path of what the expansion uses.
    private: TokenStream,
    /// The function's own name, unless it is a method.
    name: Option<Ident>,
    /// Those in scope, the innermost last.
    variables: Vec<Variable>,
    /// The index among those of each variable that has been used.
    uses: Vec<usize>,
    /// The enclosing loops and labelled blocks.
    targets: Vec<control::Target>,
    /// Makes names unique.
    serial: usize,
    slots: Vec<Ident>,
    facts: Vec<TokenStream>,
    helpers: Vec<Path>,
}

fn refuse<T>(tokens: impl ToTokens, why: &str) -> Result<T> {
    Err(Error::new_spanned(tokens, why))
}

/// The number by which traits know a method. It is FNV-1a.
pub fn method_name(name: &str) -> Literal {
    let hash = name
        .bytes()
        .fold(0xcbf2_9ce4_8422_2325, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3));
    Literal::u64_unsuffixed(hash)
}

fn line(span: Span) -> usize {
    span.unwrap().line()
}

/// How a value is coerced to a declared type.
fn coercion(ty: &Type) -> &'static str {
    let Type::Reference(reference) = bare(ty) else { return "_" };
    match bare(&reference.elem) {
        Type::Slice(_) => "slice",
        Type::Reference(_) => "_",
        _ => "ref",
    }
}

/// Whether the crate that is being compiled panics on overflow.
fn checks_overflow() -> TokenStream {
    // There is no stable `cfg` for it, but a macro runs inside rustc and so has its arguments.
    let mut settings = std::env::args_os().filter_map(|argument| {
        let argument = argument.to_string_lossy().replace('_', "-");
        let value = argument
            .trim_start_matches("--codegen=")
            .trim_start_matches("-C")
            .strip_prefix("overflow-checks")?;
        Some(!matches!(value, "=n" | "=no" | "=off" | "=false"))
    });
    settings.next_back().map_or(quote!(::core::cfg!(debug_assertions)), |setting| quote!(#setting))
}

fn refuse_cfg(tokens: TokenStream) -> Result<()> {
    let mut follows_hash = false;
    for token in tokens {
        if let TokenTree::Group(group) = &token {
            match group.stream().into_iter().next() {
                Some(TokenTree::Ident(word)) if follows_hash && word == "cfg" => {
                    return refuse(
                        word,
                        "a kernel cannot have `cfg` inside it; put it on a helper, or test a constant",
                    );
                }
                _ => refuse_cfg(group.stream())?,
            }
        }
        follows_hash = matches!(&token, TokenTree::Punct(punct) if punct.as_char() == '#');
    }
    Ok(())
}

/// A closure that gives the function's description. A task passes the `roles` of its parameters.
pub fn describe(
    library: &TokenStream,
    signature: &Signature,
    body: &Block,
    is_free: bool,
    roles: &[Role],
) -> Result<TokenStream> {
    refuse_cfg(body.to_token_stream())?;
    let private = quote!(#library::kernel::__private);
    let mut describer = Describer {
        private: private.clone(),
        name: is_free.then(|| signature.ident.clone()),
        variables: Vec::new(),
        uses: Vec::new(),
        targets: Vec::new(),
        serial: 0,
        slots: Vec::new(),
        facts: Vec::new(),
        helpers: Vec::new(),
    };
    let (mut parameters, mut bindings) = (String::new(), Vec::new());
    for (index, input) in signature.inputs.iter().enumerate() {
        let FnArg::Typed(typed) = input else {
            return refuse(input, "mark the whole `impl` with `#[cerium::kernel]`");
        };
        let (mut pattern, ty) = (typed.pat.clone(), &typed.ty);
        let role = roles.get(index).cloned().unwrap_or_default();
        parameters += &format!(" ({} {})", coercion(ty), describer.pattern(&mut pattern, false, &role)?);
        let source = if roles.is_empty() { quote!(parameter) } else { quote!(argument) };
        bindings.push(quote!(let #pattern = #private::#source::<#ty>();));
    }

    // The constants are read outside the closure, so the items that they may name go there.
    let (mut body, mut items) = (body.clone(), Vec::new());
    body.stmts.retain(|statement| match statement {
        Stmt::Item(item) if !matches!(item, Item::Macro(_)) => {
            items.push(item.clone());
            false
        }
        _ => true,
    });
    let (output, returned) = match &signature.output {
        ReturnType::Type(_, ty) => (quote!(#ty), coercion(ty)),
        ReturnType::Default => (quote!(()), "_"),
    };
    let start = signature.ident.span();
    let tree =
        format!("(fn@{} (parameters{parameters}) _ {returned} {})", line(start), describer.block(&mut body)?);

    let Describer { slots, facts, helpers, .. } = describer;
    let aliases = Vec::from_iter((0..helpers.len()).map(helper_alias));
    let imports = helpers
        .iter()
        .zip(&aliases)
        .map(|(helper, alias)| quote_spanned!(helper.span()=> use #helper as #alias;));
    let list = Ident::new("facts", Span::mixed_site());
    let (file, checks_overflow) = (start.unwrap().file(), checks_overflow());
    Ok(quote! {
        |#list| {
            #[allow(warnings, unused, overflowing_literals, clippy::all, clippy::pedantic, clippy::nursery)]
            let function = {
                use #private::{Owned as _, #(Unmarked as #aliases),*};
                {
                    #(#items)*
                    #(#imports)*
                    #(let #slots = #private::Slot::NEW;)*
                    // What cannot be reached is still given types, but its borrows are not checked a second time.
                    let _ = move || -> #output { loop {} #(#bindings)* #body };
                    #(#list.push(#facts);)*
                    #private::Function { file: #file, checks_overflow: #checks_overflow, tree: #tree }
                }
            };
            function
        }
    })
}

/// The spans of an expression's first and last tokens. What replaces it in the copy begins and ends there too, so that
/// rustc sees a mistake in the copy as the one that it has reported in the body.
fn ends(expression: &Expr) -> (Span, Span) {
    let mut spans = expression.to_token_stream().into_iter().map(|token| token.span());
    let first = spans.next().unwrap_or_else(Span::call_site);
    (first, spans.last().unwrap_or(first))
}

/// Passes an expression through a function.
fn wrap(expression: &mut Expr, function: TokenStream) {
    let ((first, last), mut function) = (ends(expression), Vec::from_iter(function));
    let start = function[0].span().located_at(first);
    function[0].set_span(start);
    let argument = quote_spanned!(last=> (#expression));
    *expression = Expr::Verbatim(quote!(#(#function)* #argument));
}

/// Puts statements before an expression, without ending the lives of its temporaries as a block would.
fn precede(expression: &mut Expr, statements: TokenStream) {
    let (first, last) = ends(expression);
    let (pair, second) =
        (quote_spanned!(first=> (if false { #statements }, #expression)), quote_spanned!(last=> .1));
    *expression = Expr::Verbatim(quote!(#pair #second));
}

fn helper_alias(index: usize) -> Ident {
    format_ident!("__cerium_helper_{index}")
}

/// Which macro wrote a name. Stable Rust shows that only in a span's debugging output.
fn hygiene(ident: &Ident) -> String {
    format!("{:?}", ident.span().unwrap()).split(' ').next().unwrap_or_default().into()
}

impl Describer {
    /// A new slot, for something that errors are to show at `span`.
    fn slot(&mut self, span: Span) -> Ident {
        let slot = format_ident!("__cerium_slot_{}", self.slots.len(), span = span);
        self.slots.push(slot.clone());
        slot
    }

    fn fact(&mut self, fact: TokenStream) -> usize {
        self.facts.push(fact);
        self.facts.len() - 1
    }

    /// The path of what the expansion uses, for errors to show at `span`.
    fn private(&self, span: Span) -> TokenStream {
        let moved = self.private.clone().into_iter().map(|mut token| {
            // `$crate` means nothing without its own span.
            if token.to_string() != "$crate" {
                token.set_span(span);
            }
            token
        });
        moved.collect()
    }

    /// Passes an expression through a slot, and gives the fact of its type.
    fn typed(&mut self, expression: &mut Expr, span: Span) -> usize {
        let slot = self.slot(span);
        wrap(expression, quote_spanned!(span=> #slot.typed));
        self.fact(quote_spanned!(span=> #slot.type_fact()))
    }

    fn text(&mut self, text: &str) -> usize {
        let private = &self.private;
        self.fact(quote!(#private::Fact::Text(#text)))
    }

    fn declare(&mut self, ident: &Ident, role: &Role) -> String {
        self.serial += 1;
        let unique = format!("{}#{}", ident.unraw().to_string().trim_start_matches("__"), self.serial);
        self.variables.push(Variable { ident: ident.clone(), unique: unique.clone(), role: role.clone() });
        unique
    }

    /// The index of the variable that an expression names.
    fn variable(&self, expression: &Expr) -> Option<usize> {
        let Expr::Path(syn::ExprPath { qself: None, path, .. }) = expression::bare(expression) else {
            return None;
        };
        let ident = path.get_ident()?;
        let mut alike =
            (0..self.variables.len()).rev().filter(|&at| self.variables[at].ident.unraw() == ident.unraw());
        let innermost = alike.next()?;
        let is_meant = |at: &usize| hygiene(&self.variables[*at].ident) == hygiene(ident);
        Some(Some(innermost).filter(is_meant).or_else(|| alike.find(is_meant)).unwrap_or(innermost))
    }

    fn scoped<T>(&mut self, describe: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let outer = self.variables.len();
        let described = describe(self);
        self.variables.truncate(outer);
        described
    }
}
