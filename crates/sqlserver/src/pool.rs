//! Connections that are kept between requests.

use std::sync::Arc;

use parking_lot::Mutex;
use wakeline_core::{Lender, Loan, Result, Stop};

use crate::{Connection, Options};

const MOST_IDLE: usize = 4;

pub(crate) type Pooled = Loan<Pool>;

pub(crate) struct Pool {
    pub options: Options,
    pub stop: Stop,
    idle: Mutex<Vec<Connection>>,
}

impl Pool {
    pub fn new(options: Options, stop: &Stop) -> Arc<Self> {
        Arc::new(Self { options, stop: stop.clone(), idle: Mutex::default() })
    }

    /// Its requests are not called off, since a pipeline that is told to stop has its last commit to make.
    pub fn get(self: &Arc<Self>) -> Result<Pooled> {
        let idle = self.idle.lock().pop();
        let mut connection = idle.map_or_else(|| Connection::open(&self.options, &self.stop), Ok)?;
        connection.obey(&Stop::default());
        Ok(Loan::new(self, connection))
    }

    pub fn clear(&self) {
        self.idle.lock().clear();
    }
}

impl Lender for Pool {
    type Connection = Connection;

    fn take_back(&self, connection: Connection) {
        let mut idle = self.idle.lock();
        if connection.is_dead() {
            // The others went the same way.
            idle.clear();
        } else if connection.is_as_new() && idle.len() < MOST_IDLE {
            idle.push(connection);
        }
    }
}
