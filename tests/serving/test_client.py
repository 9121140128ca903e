from serving.client import RequestError


def test_the_reason_leaves_out_the_ensembles_name_and_the_message_keeps_it():
    error = RequestError("http://127.0.0.1:8000", "in ensemble 'birds_file', not an image", invalid=True)
    assert error.reason == "not an image"
    assert str(error) == "http://127.0.0.1:8000 answered: in ensemble 'birds_file', not an image"
