use std::ops::{Deref, DerefMut};
use std::sync::Arc;

/// A pool of connections.
pub trait Lender {
    type Connection;

    /// Keeps the connection for the next borrower, if it is fit for that.
    fn take_back(&self, connection: Self::Connection);
}

/// A connection that goes back to its pool when dropped.
pub struct Loan<L: Lender> {
    connection: Option<L::Connection>,
    lender: Arc<L>,
}

impl<L: Lender> Loan<L> {
    pub fn new(lender: &Arc<L>, connection: L::Connection) -> Self {
        Self { connection: Some(connection), lender: lender.clone() }
    }
}

impl<L: Lender> Deref for Loan<L> {
    type Target = L::Connection;

    fn deref(&self) -> &L::Connection {
        self.connection.as_ref().expect("it is taken only when dropped")
    }
}

impl<L: Lender> DerefMut for Loan<L> {
    fn deref_mut(&mut self) -> &mut L::Connection {
        self.connection.as_mut().expect("it is taken only when dropped")
    }
}

impl<L: Lender> Drop for Loan<L> {
    fn drop(&mut self) {
        if let Some(connection) = self.connection.take() {
            self.lender.take_back(connection);
        }
    }
}
