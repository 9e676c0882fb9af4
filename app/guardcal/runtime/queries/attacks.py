"""Reading a detector's attack suite."""

from guardcal.domain.errors import no_attack_suite
from guardcal.runtime.service import Service
from guardcal.storage import attack_suites


def suite_of(service: Service, detector: str) -> attack_suites.AttackSuite:
    with service.database.read() as connection:
        if (suite := attack_suites.find(connection, detector)) is None:
            raise no_attack_suite(detector)
    return suite
