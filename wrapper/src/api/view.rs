//! What [`inspect`](crate::inspect()), [`check`](crate::check) and [`locate`](crate::locate) find.
//!
//! The fields are those of the commands' JSON, under the same names. More may be added.

pub use crate::inspect::check::{Failure, ImageOver, KernelOver};
pub use crate::inspect::images::Format;
pub use crate::inspect::kernels::{Kernel, Occupancy};
pub use crate::inspect::locate::{Answer, Frame, ImageName, Offset, Place};
pub use crate::inspect::report::{Duplicate, FileReport, ImageReport, Sizes, Symbol};
