//! Reads a task's parameters from its signature.

use proc_macro2::TokenStream;
use quote::quote;
use syn::{Error, FnArg, GenericArgument, Ident, Pat, PathArguments, Result, Type};

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Read,
    Write,
    Overwrite,
}

pub enum Form {
    Scalar,
    Value,
    Slice(Mode),
    Tile(Mode),
    Scratch,
    Reduce(Box<Type>),
    /// These two are supplied by the scheduler, and are not arguments.
    Chunk,
    Scheduler,
}

pub struct Parameter {
    pub name: Ident,
    pub form: Form,
    /// The scalar's or the value's type, or that of the elements.
    pub element: Type,
    /// The lints that it allows or expects, as attributes for wherever else its name is bound.
    pub allowed: TokenStream,
}

/// A type without the invisible brackets that `macro_rules` puts round it.
pub fn bare(ty: &Type) -> &Type {
    match ty {
        Type::Group(group) => bare(&group.elem),
        Type::Paren(paren) => bare(&paren.elem),
        _ => ty,
    }
}

/// The last segment of a path, and the types that it is given.
pub fn named(ty: &Type) -> Option<(String, Vec<&Type>)> {
    let Type::Path(path) = bare(ty) else { return None };
    let last = path.path.segments.last()?;
    let PathArguments::AngleBracketed(brackets) = &last.arguments else {
        return Some((last.ident.to_string(), Vec::new()));
    };
    let types = brackets
        .args
        .iter()
        .filter_map(|it| if let GenericArgument::Type(ty) = it { Some(ty) } else { None });
    Some((last.ident.to_string(), types.collect()))
}

fn classify(ty: &Type) -> Result<(Form, &Type)> {
    let refuse = |why| Err(Error::new_spanned(ty, why));
    if let Type::Reference(reference) = bare(ty) {
        return match (bare(&reference.elem), reference.mutability.is_some()) {
            (Type::Slice(slice), false) => Ok((Form::Slice(Mode::Read), &slice.elem)),
            (Type::Slice(slice), true) => Ok((Form::Slice(Mode::Write), &slice.elem)),
            (_, true) => {
                refuse("a task can change only `&mut [T]` and tiles; other references are shared host values")
            }
            (value, false) => match named(value).as_ref().map(|(name, _)| name.as_str()) {
                Some("Scheduler") => Ok((Form::Scheduler, value)),
                Some("str") => refuse("a host value needs a size: take `&String`"),
                _ => Ok((Form::Value, value)),
            },
        };
    }
    let Some((name, types)) = named(ty) else { return Ok((Form::Scalar, ty)) };
    match (name.as_str(), &types[..]) {
        ("Out", [element]) => Ok((Form::Slice(Mode::Overwrite), element)),
        ("Tile", [element]) => Ok((Form::Tile(Mode::Read), element)),
        ("TileMut", [element]) => Ok((Form::Tile(Mode::Write), element)),
        ("TileOut", [element]) => Ok((Form::Tile(Mode::Overwrite), element)),
        ("Scratch", [element]) => Ok((Form::Scratch, element)),
        ("Reduce", [element, operation]) => Ok((Form::Reduce(Box::new((*operation).clone())), element)),
        ("Reduce", _) => refuse("expected `Reduce<T, Op>`, such as `Reduce<f32, Sum>`"),
        ("Chunk", []) => Ok((Form::Chunk, ty)),
        ("bool" | "char", []) => {
            refuse("a scalar must be plain data, which any bytes are a value of: take a `u32`")
        }
        ("String" | "Vec" | "Box" | "Arc", _) => {
            refuse("a scalar must be plain data; take `&[T]` for a buffer, or `&V` for a host value")
        }
        _ => Ok((Form::Scalar, ty)),
    }
}

impl Parameter {
    pub fn parse(argument: &FnArg) -> Result<Self> {
        let FnArg::Typed(typed) = argument else {
            return Err(Error::new_spanned(argument, "a task is a free function, and takes no `self`"));
        };
        let Pat::Ident(pattern) = &*typed.pat else {
            return Err(Error::new_spanned(
                &typed.pat,
                "a task's parameter needs a plain name, for errors to use",
            ));
        };
        let mut allowed = TokenStream::new();
        for attribute in &typed.attrs {
            if attribute.path().is_ident("cfg") {
                let why = "a task's parameter cannot have `cfg`; put it on the whole task";
                return Err(Error::new_spanned(attribute, why));
            } else if attribute.path().is_ident("allow") || attribute.path().is_ident("expect") {
                let lints = &attribute.meta.require_list()?.tokens;
                allowed.extend(quote!(#[allow(#lints)]));
            }
        }
        let (form, element) = classify(&typed.ty)?;
        Ok(Self { name: pattern.ident.clone(), form, element: element.clone(), allowed })
    }

    pub fn is_argument(&self) -> bool {
        !matches!(self.form, Form::Chunk | Form::Scheduler)
    }

    /// How it is used, if it is a slice or a tile.
    pub fn mode(&self) -> Option<Mode> {
        if let Form::Slice(mode) | Form::Tile(mode) = self.form { Some(mode) } else { None }
    }
}
