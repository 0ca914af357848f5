"""The rules that every estimator keeps on a stream."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from support import (
    EXACT,
    LINEAR,
    assert_same_up_to_sign,
    each,
    every_estimator,
    feed,
    output,
    reloaded,
    structured,
)

from sklearn_rpca import (
    RFPCA2,
    RKFPCA2,
    RobustCellwisePCA,
)
from sklearn_rpca._numerics import rows


@every_estimator
@pytest.mark.parametrize("chunk", [1, 7, 450])
def test_chunking_does_not_matter(make, chunk):
    X = structured(1400)
    expected = output(make(2).partial_fit(X), X)
    assert_same_up_to_sign(output(feed(make(2), X, chunk), X), expected, atol=2e-3)


def test_forgetting_does_not_depend_on_chunking(transformer):
    X = structured(1400)
    first, second = (feed(transformer(2, half_life=150), X, size) for size in (3, 500))
    assert_same_up_to_sign(first.transform(X), second.transform(X), atol=2e-3)


@every_estimator
def test_fit_starts_afresh(make, X):
    model = make(2)
    params = model.get_params()
    model.fit(5 * X[:100, :4]).partial_fit(X[:, :4]).fit(X)
    assert_array_equal(output(model, X), output(make(2).fit(X), X))
    assert model.n_samples_seen_ == len(X)
    assert model.get_params() == params


def test_partial_fit_continues_a_fit(transformer):
    X = structured(900)
    model = transformer(2).fit(X[:450]).partial_fit(X[450:])
    whole = transformer(2).fit(X)
    assert model.n_samples_seen_ == 900
    assert_allclose(model.explained_variance_, whole.explained_variance_, rtol=0.02)


@every_estimator
@pytest.mark.parametrize("cut", [1, 130, 777])
def test_saving_mid_stream_changes_nothing(make, cut):
    X = structured(1400)
    model = feed(make(2, half_life=300), X[:cut], 5)
    output(model, X[:3])
    copy = reloaded(model)
    assert_array_equal(
        output(feed(copy, X[cut:], 5), X), output(feed(model, X[cut:], 5), X)
    )


@every_estimator
def test_state_does_not_grow(make):
    model, sizes = make(2), []
    for n_rows in (2000, 12_800):
        output(model.partial_fit(structured(n_rows)), structured(1))
        sizes.append(len(pickle.dumps(model)))
    assert sizes[1] < 1.05 * sizes[0] + 200


def test_one_row_gives_full_width_and_no_variance(transformer, X):
    model = transformer(3).partial_fit(X[:1])
    assert_array_equal(model.explained_variance_, [0, 0, 0])
    scores = model.transform(X)
    assert scores.shape == (len(X), 3)
    assert np.isfinite(scores).all()


def test_rows_without_weight_change_nothing(transformer, X):
    model = transformer(2).partial_fit(1e6 * X[:5], sample_weight=np.zeros(5))
    assert_array_equal(model.explained_variance_, [0, 0])
    model.partial_fit(X[:100]).partial_fit(1e6 * X[:3], sample_weight=[0, 0, 0])
    expected = transformer(2).fit(X[:100]).transform(X)
    assert_same_up_to_sign(model.transform(X), expected)


@each(LINEAR)
def test_signs_never_flip(make, random):
    X = 3 * random.normal(size=(2000, 1)) * [1, -1] + random.normal(size=(2000, 2))
    model = make(1)
    axes = np.array(
        [model.partial_fit(part).components_[0] for part in np.split(X, 200)]
    )
    assert ((axes[1:] * axes[:-1]).sum(axis=1) > 0).all()


def test_scores_keep_their_sign_between_updates(transformer):
    X = structured(600)
    model = transformer(1).partial_fit(X[:60])
    for part in np.split(X[60:], 18):
        before = model.transform(X)[:, 0]
        assert before @ model.partial_fit(part).transform(X)[:, 0] > 0


@every_estimator
def test_input_and_earlier_results_are_never_written_to(make, X):
    X.flags.writeable = False
    model = make(2).fit(X[:250])
    handed_out = [
        value
        for name in dir(model)
        if name.endswith("_") and isinstance(value := getattr(model, name), np.ndarray)
    ]
    copies = [value.copy() for value in handed_out]
    output(feed(model, X, 1), X)
    assert handed_out
    for value, copy in zip(handed_out, copies):
        assert_array_equal(value, copy)


@every_estimator
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_the_model_keeps_no_view_of_its_input(make, method, X):
    buffer = X[:150].copy()
    model = getattr(make(2), method)(buffer)
    buffer[:] = 0
    expected = getattr(make(2), method)(X[:150]).partial_fit(X[150:])
    assert_array_equal(output(model.partial_fit(X[150:]), X), output(expected, X))


def test_transform_learns_nothing(transformer, X):
    model = transformer(2).fit(X)
    before = pickle.dumps(model)
    model.inverse_transform(model.transform(2 * X))
    model.score(2 * X)
    assert pickle.dumps(model) == before


def test_float32_in_gives_float32_out_from_float64_state(transformer, X):
    single = X.astype(np.float32)
    model = transformer(2).fit(single)
    scores = model.transform(single)
    results = (
        scores,
        model.inverse_transform(scores),
        model.reconstruction_error(single),
    )
    assert [result.dtype for result in results] == [np.float32] * 3
    expected = transformer(2).fit(single.astype(np.float64)).explained_variance_
    assert_array_equal(model.explained_variance_, expected)


@every_estimator
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_an_interrupted_call_changes_nothing(make, method, X, monkeypatch):
    model = make(2).fit(X)
    before, original = pickle.dumps(model), rows.checked_block

    def interrupt_late(block, first_row=0, reading=rows.STRICT):
        if first_row:
            raise KeyboardInterrupt
        return original(block, first_row, reading)

    monkeypatch.setattr(rows, "checked_block", interrupt_late)
    monkeypatch.setattr(rows, "block_length", lambda width: 250)
    with pytest.raises(KeyboardInterrupt):
        # A short array would be learnt in one step, with no block to stop at.
        getattr(model, method)((2 * X).tolist())
    monkeypatch.undo()
    assert pickle.dumps(model) == before


@each([RFPCA2, RobustCellwisePCA, RKFPCA2])
@pytest.mark.parametrize("half_life", [None, 150, 1500])
def test_reading_a_live_robust_model_changes_nothing(make, half_life):
    X = structured(2400)
    X[2330::3] += 9
    watched = make(2, half_life=half_life).partial_fit(X[:2300])
    unwatched = reloaded(watched).partial_fit(X[2300:])
    for row in X[2300:, None]:
        watched.partial_fit(row)
        if make is not RKFPCA2 or half_life != 150:
            watched.transform(row)
    assert_same_up_to_sign(watched.transform(X), unwatched.transform(X), 1e-7)


@each([RFPCA2, RobustCellwisePCA, RKFPCA2])
def test_every_row_of_a_robust_stream_counts_at_once(make):
    X = structured(1630)
    model = make(2).partial_fit(X[:1600])
    for row in X[1600:, None]:
        before = model.explained_variance_[0]
        is_trusted = model.membership(row)[0] > 0.1
        assert (model.partial_fit(row).explained_variance_[0] != before) >= is_trusted


def fitted_attributes(model):
    names = [name for name in dir(model) if name.endswith("_") and name[0] != "_"]
    return [getattr(model, name) for name in names]


@every_estimator
def test_no_attribute_writes_into_the_state(make, X):
    model, untouched = make(2).fit(X), make(2).fit(X)
    for value in fitted_attributes(model):
        if isinstance(value, np.ndarray):
            value -= 100
    for _ in range(2):
        assert_array_equal(output(model, X), output(untouched, X))
        model.partial_fit(X), untouched.partial_fit(X)


@every_estimator
def test_looking_at_a_model_changes_signs_at_most(make):
    X, watched, unwatched = structured(2600), make(2), make(2)
    for chunk in np.split(X, 10):
        repr(watched.partial_fit(chunk)), fitted_attributes(watched)
        unwatched.partial_fit(chunk)
    assert_same_up_to_sign(output(watched, X), output(unwatched, X))


@each(EXACT)
def test_a_weighted_row_ages_the_others_once(make):
    model = make(1, half_life=1).fit([[0.0], [1.0]], sample_weight=[1, 2])
    assert_allclose(model.mean_, 2 / (0.5 + 2))


def test_routing_requests_are_saved(transformer, X):
    with config_context(enable_metadata_routing=True):
        model = reloaded(transformer(2).set_fit_request(sample_weight=True).fit(X))
        assert model.get_metadata_routing().consumes("fit", ["sample_weight"])
