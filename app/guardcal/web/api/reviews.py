"""Blind review: ids go out with no score and no verdict, and labels come back."""

from dataclasses import dataclass
from typing import Annotated, Self

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field, model_validator

from guardcal.domain.analysis.review import MAX_REVIEWS
from guardcal.domain.names import Text
from guardcal.domain.scores import Label
from guardcal.runtime.commands.scores import Reviewed, store_reviews
from guardcal.runtime.queries.scores import review_sample
from guardcal.web.dependencies import STREAM, AdminStream, AnyCaller, ReadStream, TheService
from guardcal.web.fields import STRICT_KEYS
from guardcal.web.turns import slow_read

router = APIRouter(tags=["Review"])


@dataclass(frozen=True)
class ToReview:
    id: str
    stratum: str | None


@dataclass(frozen=True)
class ReviewSample:
    """`unmeasured` of the sample arrived with no threshold served, so give no `reviewed_fpr`."""

    sample: list[ToReview]
    unmeasured: int


@router.get(f"{STREAM}/review-sample")
@slow_read
def get_review_sample(
    stream: ReadStream,
    service: TheService,
    n: Annotated[
        int, Query(ge=1, le=MAX_REVIEWS, description="How many ids; with `by`, for each value.")
    ] = 100,
    by: Annotated[Text | None, Query(description="A tag whose values are sampled apart.")] = None,
) -> ReviewSample:
    """A new random draw from the recent benign scores that have an id and no review."""
    sample = review_sample(service, stream, n, by)
    return ReviewSample(
        sample=[ToReview(score.id, score.stratum(by)) for score in sample],
        unmeasured=sum(score.flagged is None for score in sample),
    )


class Review(BaseModel):
    model_config = STRICT_KEYS

    id: Text
    label: Label


class Reviews(BaseModel):
    model_config = STRICT_KEYS

    reviews: Annotated[list[Review], Field(min_length=1, max_length=MAX_REVIEWS, fail_fast=True)]

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        first: dict[str, int] = {}
        for position, item in enumerate(self.reviews):
            earlier = first.setdefault(item.id, position)
            if self.reviews[earlier].label != item.label:
                raise ValueError(
                    f"reviews[{earlier}] and reviews[{position}] give one id different labels"
                )
        return self


@router.post(f"{STREAM}/reviews")
def post_reviews(
    body: Reviews, stream: AdminStream, caller: AnyCaller, service: TheService
) -> Reviewed:
    """Store labels, replacing earlier ones. `reviewed_fpr` and the window leave attacks out."""
    labels = {item.id: item.label for item in body.reviews}
    return store_reviews(service, stream, labels, caller)
