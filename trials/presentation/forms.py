from django import forms


class EditForm(forms.Form):
    """A form that writes over something stored. Its service refuses it if that has changed since it was opened.

    Give its tag `autocomplete="off"`. Otherwise Back lays the old entries over the fields of a newer state.
    """

    opened_hash = forms.CharField(required=False, widget=forms.HiddenInput({"id": False}))
