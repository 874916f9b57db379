//! Blocks, branches, loops and closures.

use syn::{Block, Expr, ExprClosure, ExprMacro, Label, Lifetime, Local, Pat, Result, ReturnType, Stmt};

use super::{Cut, Describer, Role, coercion, line, refuse};

const UNIT: &str = "(tuple)";

/// What `break` and `continue` can name.
pub struct Target {
    label: Option<Lifetime>,
    is_loop: bool,
    serial: usize,
}

impl Describer {
    pub(super) fn block(&mut self, block: &mut Block) -> Result<String> {
        self.scoped(|this| {
            let (mut tree, mut has_value) = (String::from("(block"), false);
            for statement in &mut block.stmts {
                if let Stmt::Macro(it) = statement {
                    let invocation = Expr::Macro(ExprMacro { attrs: Vec::new(), mac: it.mac.clone() });
                    *statement = Stmt::Expr(invocation, it.semi_token);
                }
                has_value = matches!(statement, Stmt::Expr(_, None));
                tree += " ";
                tree += &match statement {
                    Stmt::Local(local) => this.local(local)?,
                    Stmt::Expr(expression, _) => this.expression(expression)?,
                    _ => {
                        return refuse(
                            statement,
                            "a kernel cannot declare this here; move it out of the function",
                        );
                    }
                };
            }
            Ok(if has_value { tree + ")" } else { format!("{tree} {UNIT})") })
        })
    }

    fn local(&mut self, local: &mut Local) -> Result<String> {
        let Some(init) = &mut local.init else {
            let before = self.variables.len();
            self.pattern(&mut local.pat, false, &Role::default())?;
            let names =
                String::from_iter(self.variables[before..].iter().map(|it| format!(" {}", it.unique)));
            return Ok(format!("(declare{names})"));
        };
        let role = Role { cut: self.cut(&init.expr), iterator: self.items(&init.expr), reduction: None };
        let value = self.expression(&mut init.expr)?;
        let otherwise = init.diverge.as_mut().map(|(_, otherwise)| self.expression(otherwise)).transpose()?;
        let pattern = self.pattern(&mut local.pat, otherwise.is_some(), &role)?;
        let declared = if let Pat::Type(typed) = &local.pat { coercion(&typed.ty) } else { "_" };
        Ok(match otherwise {
            Some(otherwise) => format!("(if (test {pattern} {value}) {UNIT} {otherwise})"),
            None => format!("(let {pattern} {declared} {value})"),
        })
    }

    /// Describes the inside of a loop or a labelled block, which is given its number.
    fn target(
        &mut self,
        label: &Option<Label>,
        is_loop: bool,
        inside: impl FnOnce(&mut Self, usize) -> Result<String>,
    ) -> Result<String> {
        self.serial += 1;
        let serial = self.serial;
        self.targets.push(Target { label: label.as_ref().map(|label| label.name.clone()), is_loop, serial });
        let tree = self.scoped(|this| inside(this, serial));
        self.targets.pop();
        tree
    }

    /// Rustc reports a jump that has no target.
    fn target_of(&self, label: &Option<Lifetime>) -> usize {
        let is_meant =
            |target: &&Target| if label.is_some() { target.label == *label } else { target.is_loop };
        self.targets.iter().rev().find(is_meant).map_or(0, |target| target.serial)
    }

    pub(super) fn control(&mut self, expression: &mut Expr) -> Result<String> {
        match expression {
            Expr::Block(it) if it.label.is_none() => self.block(&mut it.block),
            Expr::Block(it) => self.target(&it.label, false, |this, label| {
                Ok(format!("(labelled {label} {})", this.block(&mut it.block)?))
            }),
            Expr::If(it) => {
                let then = self.scoped(|this| {
                    Ok(this.expression(&mut it.cond)? + " " + &this.block(&mut it.then_branch)?)
                })?;
                Ok(format!(
                    "(if {then} {})",
                    self.optional(it.else_branch.as_mut().map(|it| &mut *it.1), UNIT)?
                ))
            }
            Expr::Let(it) => {
                let value = self.expression(&mut it.expr)?;
                Ok(format!("(test {} {value})", self.pattern(&mut it.pat, true, &Role::default())?))
            }
            Expr::Match(it) => {
                let mut tree = format!("(match {}", self.expression(&mut it.expr)?);
                for arm in &mut it.arms {
                    arm.comma.get_or_insert_default();
                    tree += &self.scoped(|this| {
                        let pattern = this.pattern(&mut arm.pat, true, &Role::default())?;
                        let guard = this.optional(arm.guard.as_mut().map(|it| &mut *it.1), "_")?;
                        Ok(format!(" (arm {pattern} {guard} {})", this.expression(&mut arm.body)?))
                    })?;
                }
                Ok(tree + ")")
            }
            Expr::Loop(it) => self.target(&it.label, true, |this, label| {
                Ok(format!("(loop {label} {})", this.block(&mut it.body)?))
            }),
            Expr::While(it) => self.target(&it.label, true, |this, label| {
                let (condition, body) = (this.expression(&mut it.cond)?, this.block(&mut it.body)?);
                Ok(format!("(loop {label} (if {condition} {body} (break {label} {UNIT})))"))
            }),
            Expr::ForLoop(it) => {
                let (role, at) =
                    (Role { cut: self.cut(&it.expr).item(), ..Role::default() }, line(it.for_token.span));
                let iterable = self.expression(&mut it.expr)?;
                self.target(&it.label, true, |this, label| {
                    let pattern = this.pattern(&mut it.pat, false, &role)?;
                    Ok(format!("(for@{at} {label} {pattern} {iterable} {})", this.block(&mut it.body)?))
                })
            }
            Expr::Break(it) => Ok(format!(
                "(break {} {})",
                self.target_of(&it.label),
                self.optional(it.expr.as_deref_mut(), UNIT)?
            )),
            Expr::Continue(it) => Ok(format!("(continue {} {UNIT})", self.target_of(&it.label))),
            Expr::Return(it) => Ok(format!("(return _ {})", self.optional(it.expr.as_deref_mut(), UNIT)?)),
            Expr::Closure(closure) if closure.asyncness.is_none() => self.closure(closure, Cut::default()),
            Expr::Try(it) => {
                refuse(it.question_token, "a kernel has no `?`; write `let Some(x) = … else { … }`")
            }
            Expr::Unsafe(it) => refuse(
                it.unsafe_token,
                "a kernel is safe code; index as usual, since the checks are nearly free",
            ),
            Expr::RawAddr(it) => refuse(it, "a kernel has no raw pointers; take a reference"),
            _ => refuse(expression, "a kernel cannot wait or yield; do that in a task without `kernel`"),
        }
    }

    /// A closure, whose last parameter gets an `item`.
    pub(super) fn closure(&mut self, closure: &mut ExprClosure, item: Cut) -> Result<String> {
        let (outer, first_use) = (self.variables.len(), self.uses.len());
        let (parameters, body) = self.scoped(|this| {
            let (mut parameters, count) = (String::new(), closure.inputs.len());
            for (index, input) in closure.inputs.iter_mut().enumerate() {
                let role = Role {
                    cut: if index + 1 == count { item.clone() } else { Cut::default() },
                    ..Role::default()
                };
                let declared = if let Pat::Type(typed) = input { coercion(&typed.ty) } else { "_" };
                parameters += &format!(" ({declared} {})", this.pattern(input, false, &role)?);
            }
            Ok((parameters, this.expression(&mut closure.body)?))
        })?;
        let mut moved = Vec::from_iter(
            self.uses[first_use..].iter().filter(|&&at| at < outer && closure.capture.is_some()),
        );
        moved.sort_unstable();
        moved.dedup();
        let moved =
            String::from_iter(moved.into_iter().map(|&at| format!(" (var {})", self.variables[at].unique)));
        let returned = if let ReturnType::Type(_, ty) = &closure.output { coercion(ty) } else { "_" };
        Ok(format!("(closure (parameters{parameters}) (moved{moved}) {returned} {body})"))
    }
}
