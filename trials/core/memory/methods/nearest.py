from trials.core.memory.arm import Arm, fill
from trials.core.memory.history import PublicHistory


class NearestFull(Arm):
    """Keeps the messages nearest to the question by cosine."""

    name = "nn_full"
    title = "Similarity retrieval"
    projected = False

    def select(self, public: PublicHistory, word_cap: int) -> set[int]:
        return fill(public, self.ranking(public), word_cap)

    def ranking(self, public: PublicHistory) -> list[int]:
        from trials.core.memory.methods import vectors  # NumPy stays out of start-up.

        return (vectors.nearest_when_projected if self.projected else vectors.nearest_first)(public)


class NearestProjected(NearestFull):
    """The same, after a fixed random projection to 64 dimensions."""

    name = "nn_projected"
    title = "Projected retrieval"
    projected = True
