from django import forms
from django.http import QueryDict

from trials.core.memory.built_in import BUILT_IN
from trials.core.tasks.revision import corpus as core
from trials.core.tasks.revision.files.corpus import check_file_size, parse_corpus
from trials.core.tasks.revision.generator import evaluation
from trials.models import Corpus, User
from trials.presentation.forms import EditForm
from trials.services import people
from trials.services.memories import arm_queries


class FileForm(forms.Form):
    file = forms.FileField(label="Corpus file")

    def content(self) -> core.Corpus:
        check_file_size(self.cleaned_data["file"].size)
        return parse_corpus(self.cleaned_data["file"].read())


class UploadForm(FileForm):
    name = forms.CharField(required=False, help_text="Leave this empty to use the name in the file.")


class GenerateForm(forms.Form):
    name = forms.CharField()
    families = forms.IntegerField(initial=evaluation.DEFAULT_FAMILIES, help_text="Each has eight histories.")
    style = forms.TypedChoiceField(
        choices={"labelled": "Labelled, to compare readers", "thread": "Threads, to compare memories"},
        required=False,
        empty_value="labelled",
    )
    messages = forms.IntegerField(
        required=False,
        help_text="In each labelled history: 80 to 10,000, by default 400. In each thread: 300 to 100,000, by default "
        "10,000.",
    )
    seed = forms.CharField(
        required=False, max_length=200, help_text="Empty: secret and random. Whoever knows it can work out every key."
    )


class CopyForm(forms.Form):
    name = forms.CharField(label="Name of the copy")


class GrantForm(EditForm):
    coordinators = forms.ModelMultipleChoiceField[User](
        people.coordinators(), required=False, widget=forms.CheckboxSelectMultiple
    )

    def __init__(self, corpus: Corpus, data: QueryDict | None = None) -> None:
        super().__init__(data, initial={"coordinators": corpus.coordinators.all(), "opened_hash": corpus.grants_hash})
        if dormant := people.dormant_grantees(corpus):
            self.fields["withdrawn"] = forms.ModelMultipleChoiceField(
                dormant,
                required=False,
                widget=forms.CheckboxSelectMultiple,
                label="Withdraw the grant of",
                help_text="They are not active coordinators just now. Unless you tick them, they keep their grants.",
            )


class RerunForm(EditForm):
    def __init__(self, corpus: Corpus, data: QueryDict | None = None) -> None:
        super().__init__(data, initial={"more_arms": corpus.more_arms, "opened_hash": corpus.more_arms_hash})
        left_out = {*BUILT_IN, *arm_queries.without_packets(corpus.current)}
        self.fields["more_arms"] = forms.MultipleChoiceField(
            choices={
                arm.name: arm.name for arm in arm_queries.offered(with_companions=False) if arm.name not in left_out
            },
            required=False,
            widget=forms.CheckboxSelectMultiple,
            label="Also check these arms",
        )


class PacketsForm(forms.Form):
    arm = forms.CharField(label="Name of the arm")
    packets = forms.FileField(
        help_text='JSON Lines, with {"history", "packet"} or {"history", "items"} for every history.'
    )
