//! Applications that compute only now and then.

use boinc_api::{Event, Turn};

use crate::{Served, client};

/// The numbers are those of `SPORADIC_CA_STATE` and `SPORADIC_AC_STATE` in BOINC's lib/common_defs.h.
#[test]
fn a_turn_is_asked_for_granted_taken_away_and_given_back() {
    let (_folder, client) = client();
    let served = Served::by(&client);
    let becomes = |turn: Turn| {
        assert_eq!(served.event(), Event::Turn(turn));
        assert_eq!(served.task.turn(), turn);
    };
    assert_eq!(served.task.turn(), Turn::Withheld);
    served.run.offer_turns(true);
    becomes(Turn::Available);
    served.task.want_to_compute(true);
    becomes(Turn::Granted);
    let said = || {
        served
            .run
            .seen()
            .statuses
            .last()
            .unwrap()
            .number("sporadic_ac")
    };
    assert_eq!(said(), Some(2.0));
    served.task.want_to_compute(false);
    becomes(Turn::Available);
    assert_eq!(said(), Some(1.0));
    served.run.offer_turns(false);
    becomes(Turn::Withheld);
}
