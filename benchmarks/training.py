class ResNet50Training:
    """Seconds per eager training step on a batch of 2."""

    timeout = 600
    number = 1
    repeat = 3
    rounds = 1

    def setup(self) -> None:
        from checkpoints.card import DEFAULT_CARD, load_card
        from checkpoints.weights import fresh_weights
        from serving.devices import find_device
        from zoo.workloads.models import training_step

        card = load_card(DEFAULT_CARD)
        self.workload = training_step(card, fresh_weights(card.topology, 0), find_device(), 2)
        self.workload.step()

    def time_step(self) -> None:
        self.workload.step()

    time_step.version = "1"  # type: ignore[attr-defined]
