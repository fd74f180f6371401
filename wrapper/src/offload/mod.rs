//! The offload link: from host objects with device code to one registration object.
