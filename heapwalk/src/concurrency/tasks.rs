//! Tasks, and the async methods that wait for them.

use crate::threads::Thread;
use crate::{Object, Runtime, Value};

/// A `System.Threading.Tasks.Task`.
#[derive(Clone, Copy, Debug)]
pub struct Task<'r>(pub Object<'r>);

impl<'r> Task<'r> {
    pub const TYPE: &'static str = "System.Threading.Tasks.Task";

    pub fn of(object: Object<'r>) -> Option<Self> {
        object.is_a(Self::TYPE).then_some(Self(object))
    }

    /// `false` also if its state cannot be read.
    pub fn is_pending(&self) -> bool {
        const FAULTED_CANCELED_OR_DONE: i64 = 0x0160_0000;
        self.0
            .int(&["m_stateFlags"])
            .is_some_and(|flags| flags & FAULTED_CANCELED_OR_DONE == 0)
    }

    /// What runs when it finishes: delegates, other tasks, the events of threads that block on it.
    pub fn continuations(&self) -> impl Iterator<Item = Object<'r>> + use<'r> {
        let next = self.0.object(&["m_continuationObject"]);
        let list = next.filter(|next| next.is_a("System.Collections.Generic.List"));
        let many = list
            .and_then(|list| list.object(&["_items"]))
            .into_iter()
            .flat_map(|items| items.elements());
        many.filter_map(Value::object)
            .chain(next.filter(|_| list.is_none()))
    }

    /// The tasks that are made from it, as by `WhenAll`, `WaitAsync` or `ContinueWith`.
    pub fn dependents(&self) -> impl Iterator<Item = Self> + use<'r> {
        self.continuations()
            .filter_map(|next| Self::of(next).or_else(|| Self::of(next.object(&["m_task"])?)))
    }
}

/// One call of an async method.
#[derive(Clone, Copy, Debug)]
pub struct AsyncCall<'r> {
    /// The task that it returned, or the pooled source of its `ValueTask`.
    pub task: Object<'r>,
    pub machine: Object<'r>,
}

impl<'r> AsyncCall<'r> {
    /// The types whose instances each keep one call's state machine.
    pub const KEEPERS: [&'static str; 4] = [
        "System.Runtime.CompilerServices.AsyncTaskMethodBuilder+AsyncStateMachineBox",
        "System.Runtime.CompilerServices.PoolingAsyncValueTaskMethodBuilder+StateMachineBox",
        "System.Runtime.CompilerServices.AsyncValueTaskMethodBuilder+StateMachineBox",
        "System.Runtime.CompilerServices.AsyncMethodBuilderCore+MoveNextRunner",
    ];

    /// The unfinished call that an instance of one of [`Self::KEEPERS`] holds.
    pub fn of(keeper: Object<'r>) -> Option<Self> {
        let call = match keeper.field(&["StateMachine"]) {
            Some(machine) => Self {
                task: keeper,
                machine: machine.object()?,
            },
            None => {
                // On .NET Framework the machine is boxed apart, and its builder has the task.
                let machine = keeper.object(&["m_stateMachine"])?;
                let builder = machine.structure(&["<>t__builder", "$Builder"]);
                let task = builder.and_then(|outer| {
                    outer
                        .structure(&["m_builder"])
                        .unwrap_or(outer)
                        .object(&["m_task"])
                });
                Self {
                    task: task.unwrap_or(keeper),
                    machine,
                }
            }
        };
        // A pooled keeper at rest has a zeroed machine: in state 0, but awaiting nothing.
        let pending =
            Task::of(call.task).map_or_else(|| call.awaited().is_some(), |task| task.is_pending());
        (pending && call.state() != Some(-2)).then_some(call)
    }

    /// The await that it is at, from 0; -1 while it runs.
    pub fn state(&self) -> Option<i64> {
        self.machine.int(&["<>1__state", "$State"])
    }

    /// The awaiter in use. The compiler clears each one when its await resumes.
    fn awaiter(&self) -> Option<(Object<'r>, Object<'r>)> {
        let fields = self
            .machine
            .fields()
            .iter()
            .filter(|field| field.name.starts_with("<>u__") || field.name.starts_with("$A"));
        let mut awaiters = fields.filter_map(|field| self.machine.value(field));
        awaiters.find_map(|awaiter| Some((awaiter.object()?, first_reference(awaiter, 3)?)))
    }

    /// The task, or other source of a result, that it is awaiting.
    pub fn awaited(&self) -> Option<Object<'r>> {
        Some(self.awaiter()?.1)
    }

    /// Whether it will resume through the synchronization context that it was called on.
    pub fn resumes_on_context(&self) -> bool {
        let Some((awaiter, _)) = self.awaiter() else {
            return false;
        };
        let settings = awaiter.structure(&["_value"]).unwrap_or(awaiter);
        let choice = settings.int(&[
            "m_continueOnCapturedContext",
            "_continueOnCapturedContext",
            "m_options",
        ]);
        choice.is_none_or(|options| options & 1 != 0)
    }
}

fn first_reference(value: Value<'_>, depth: u32) -> Option<Object<'_>> {
    match value {
        Value::Object(object) => Some(object),
        Value::Struct(inner) if depth > 0 => {
            // A `ValueTask<T>`'s result may be a reference too, but its source is declared first.
            inner
                .fields()
                .iter()
                .find_map(|field| first_reference(inner.value(field)?, depth - 1))
        }
        _ => None,
    }
}

impl Runtime {
    /// The task whose delegate a thread is running.
    pub fn current_task_of(&self, thread: &Thread) -> Option<Task<'_>> {
        self.thread_static_named(thread, Task::TYPE, "t_currentTask")
            .map(Task)
    }

    pub fn synchronization_context_of(&self, thread: &Thread) -> Option<Object<'_>> {
        let managed = self.thread_object(thread)?;
        // .NET Framework keeps it in the execution context.
        (managed.object(&["_synchronizationContext", "m_SynchronizationContext"])).or_else(|| {
            managed
                .object(&["m_ExecutionContext"])?
                .object(&["_syncContext"])
        })
    }
}
