//! Signature blobs (ECMA-335 II.23.2), decoded to a small tree.

use std::cell::RefCell;

use super::Token;
use super::schema::TYPE_DEF_OR_REF;
use crate::memory::PointerWidth;

/// Bounds the recursion, and so the depth of every tree that is returned.
const MAX_DEPTH: u32 = 64;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TypeSig {
    Primitive(Primitive),
    /// A TypeDef, TypeRef or TypeSpec of the signature's module.
    Named {
        token: Token,
        is_value_type: bool,
    },
    Generic {
        definition: Box<TypeSig>,
        arguments: Vec<TypeSig>,
    },
    /// A generic parameter of the declaring type, by position.
    TypeParam(u32),
    MethodParam(u32),
    /// A one-dimensional array indexed from zero.
    Vector(Box<TypeSig>),
    Array {
        element: Box<TypeSig>,
        rank: u32,
    },
    Pointer(Box<TypeSig>),
    ByRef(Box<TypeSig>),
    FunctionPointer(Box<MethodSig>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MethodSig {
    pub has_this: bool,
    pub is_vararg: bool,
    pub generic_params: u32,
    pub returns: TypeSig,
    pub params: Vec<TypeSig>,
}

macro_rules! primitives {
    ($($variant:ident = $code:literal $name:literal)*) => {
        /// A type with an element type of its own, which is the discriminant.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Primitive { $($variant = $code),* }

        impl Primitive {
            pub fn from_element_type(code: u8) -> Option<Self> {
                match code { $($code => Some(Self::$variant),)* _ => None }
            }

            pub fn full_name(self) -> &'static str {
                match self { $(Self::$variant => concat!("System.", $name)),* }
            }
        }
    };
}

primitives! {
    Void = 0x01 "Void"
    Boolean = 0x02 "Boolean"
    Char = 0x03 "Char"
    I1 = 0x04 "SByte"
    U1 = 0x05 "Byte"
    I2 = 0x06 "Int16"
    U2 = 0x07 "UInt16"
    I4 = 0x08 "Int32"
    U4 = 0x09 "UInt32"
    I8 = 0x0a "Int64"
    U8 = 0x0b "UInt64"
    R4 = 0x0c "Single"
    R8 = 0x0d "Double"
    String = 0x0e "String"
    TypedReference = 0x16 "TypedReference"
    IntPtr = 0x18 "IntPtr"
    UIntPtr = 0x19 "UIntPtr"
    Object = 0x1c "Object"
}

const PTR: u8 = 0x0f;
const BYREF: u8 = 0x10;
const VALUETYPE: u8 = 0x11;
const CLASS: u8 = 0x12;
const VAR: u8 = 0x13;
const ARRAY: u8 = 0x14;
const GENERICINST: u8 = 0x15;
const FNPTR: u8 = 0x1b;
const SZARRAY: u8 = 0x1d;
const MVAR: u8 = 0x1e;
const CMOD_REQD: u8 = 0x1f;
const CMOD_OPT: u8 = 0x20;
const INTERNAL: u8 = 0x21;
const SENTINEL: u8 = 0x41;
const PINNED: u8 = 0x45;

#[derive(Clone, Copy, Default)]
struct Context<'c> {
    depth: u32,
    handles: Option<(PointerWidth, &'c RefCell<Vec<u64>>)>,
}

/// The unread rest of a blob.
#[derive(Clone, Copy)]
pub struct Blob<'b>(pub &'b [u8]);

impl Blob<'_> {
    pub fn byte(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    /// A compressed unsigned integer.
    pub fn unsigned(&mut self) -> Option<u32> {
        self.compressed().map(|(value, _)| value)
    }

    /// A compressed signed integer, whose sign is rotated into the lowest bit.
    pub fn signed(&mut self) -> Option<i32> {
        let (value, bits) = self.compressed()?;
        Some((value >> 1) as i32 - ((value as i32 & 1) << (bits - 1)))
    }

    /// The value, and how many bits its encoding has room for.
    fn compressed(&mut self) -> Option<(u32, u32)> {
        let first = self.byte()?;
        let (more, bits) = match first.leading_ones() {
            0 => (0, 7),
            1 => (1, 14),
            2 => (3, 29),
            _ => return None,
        };
        let rest = self.0.split_off(..more)?;
        let value = rest.iter().fold(u32::from(first), |value, &byte| {
            value << 8 | u32::from(byte)
        });
        Some((value & ((1 << bits) - 1), bits))
    }

    pub fn field(&mut self) -> Option<TypeSig> {
        self.byte().filter(|kind| kind & 0x0f == 0x06)?;
        self.type_sig()
    }

    pub fn method(&mut self) -> Option<MethodSig> {
        self.method_at(Context::default())
    }

    /// A signature that the runtime made for a dynamic method, in which a type may be a pointer.
    /// Such a method is never generic, so those types come back as its generic arguments.
    pub fn runtime_method(&mut self, width: PointerWidth) -> Option<(MethodSig, Vec<u64>)> {
        let handles = RefCell::default();
        let signature = self.method_at(Context {
            depth: 0,
            handles: Some((width, &handles)),
        })?;
        Some((signature, handles.into_inner()))
    }

    pub fn type_sig(&mut self) -> Option<TypeSig> {
        self.type_at(Context::default())
    }

    fn method_at(&mut self, context: Context) -> Option<MethodSig> {
        let convention = self.byte()?;
        let generic_params = if convention & 0x10 != 0 {
            self.unsigned()?
        } else {
            0
        };
        let count = self.unsigned()?;
        Some(MethodSig {
            has_this: convention & 0x20 != 0,
            is_vararg: convention & 0x0f == 0x05,
            generic_params,
            returns: self.type_at(context)?,
            params: self.types(count, context)?,
        })
    }

    fn types(&mut self, count: u32, context: Context) -> Option<Vec<TypeSig>> {
        (0..count).map(|_| self.type_at(context)).collect()
    }

    fn type_at(&mut self, context: Context) -> Option<TypeSig> {
        let depth = Some(context.depth + 1).filter(|&depth| depth <= MAX_DEPTH)?;
        let context = Context { depth, ..context };
        Some(match self.byte()? {
            PTR => TypeSig::Pointer(self.type_at(context)?.into()),
            BYREF => TypeSig::ByRef(self.type_at(context)?.into()),
            SZARRAY => TypeSig::Vector(self.type_at(context)?.into()),
            VAR => TypeSig::TypeParam(self.unsigned()?),
            MVAR => TypeSig::MethodParam(self.unsigned()?),
            FNPTR => TypeSig::FunctionPointer(self.method_at(context)?.into()),
            code @ (CLASS | VALUETYPE) => TypeSig::Named {
                token: TYPE_DEF_OR_REF.decode(self.unsigned()?)?,
                is_value_type: code == VALUETYPE,
            },
            GENERICINST => {
                let definition = self.type_at(context)?.into();
                let count = self.unsigned()?;
                TypeSig::Generic {
                    definition,
                    arguments: self.types(count, context)?,
                }
            }
            ARRAY => {
                let element = self.type_at(context)?.into();
                // The runtime allows 32 dimensions; names repeat a comma for each.
                let rank = self.unsigned().filter(|&rank| rank <= 32)?;
                for _sizes_then_bounds in 0..2 {
                    for _ in 0..self.unsigned()? {
                        self.unsigned()?;
                    }
                }
                TypeSig::Array { element, rank }
            }
            CMOD_REQD | CMOD_OPT => {
                self.unsigned()?;
                self.type_at(context)?
            }
            INTERNAL => {
                let (width, handles) = context.handles?;
                let mut handles = handles.borrow_mut();
                handles.push(width.read(self.0.split_off(..width as usize)?, 0)?);
                TypeSig::MethodParam(handles.len() as u32 - 1)
            }
            SENTINEL | PINNED => self.type_at(context)?,
            code => TypeSig::Primitive(Primitive::from_element_type(code)?),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn compressed_integers_match_the_standards_examples() {
        assert_eq!(Blob(&[0x7f]).unsigned(), Some(0x7f));
        assert_eq!(Blob(&[0xae, 0x57]).unsigned(), Some(0x2e57));
        assert_eq!(
            Blob(&[0xdf, 0xff, 0xff, 0xff]).unsigned(),
            Some(0x1fff_ffff)
        );
        assert_eq!(Blob(&[0x7b]).signed(), Some(-3));
        assert_eq!(Blob(&[0x80, 0x01]).signed(), Some(-8192));
        assert_eq!(Blob(&[0xc0, 0x00, 0x00, 0x01]).signed(), Some(-268_435_456));
        assert_eq!(Blob(&[0xc0, 0x00]).unsigned(), None);
    }

    #[test]
    fn endless_nesting_is_refused() {
        let nested = |depth| [vec![SZARRAY; depth], vec![Primitive::I4 as u8]].concat();
        assert!(Blob(&nested(10)).type_sig().is_some());
        assert!(Blob(&nested(100_000)).type_sig().is_none());
    }
}
